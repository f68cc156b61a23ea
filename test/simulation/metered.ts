/** A simulation whose servers keep metrics. */
import { setImmediate } from 'node:timers/promises';
import type { VarsFormat } from '../../src/protocol/metrics.ts';
import {
  DEFAULT_METRICS_SETTINGS,
  type Metrics,
  type MetricsSettings,
  startMetrics,
} from '../../src/server/metrics/metrics.ts';
import { Simulation, type SimulationOptions, withHosts } from './cluster.ts';

export type Values = Record<string, number>;

interface MeteredOptions extends SimulationOptions {
  readonly metrics?: Partial<MetricsSettings>;
}

export function metered(options: MeteredOptions = {}): Promise<Metered> {
  return withHosts(new Metered(options), options.hosts);
}

/** The values whose names match. */
function matching(values: Values, pattern: RegExp): Values {
  return Object.fromEntries(Object.entries(values).filter(([name]) => pattern.test(name)));
}

export class Metered extends Simulation {
  /** New ones after each crash. */
  metrics!: Metrics;
  readonly logged: { level: string; facts: object; message: string }[] = [];
  readonly #settings: MetricsSettings;

  constructor(options: MeteredOptions) {
    super(options);
    this.#settings = { ...DEFAULT_METRICS_SETTINGS, ...options.metrics };
  }

  override async start(): Promise<void> {
    this.observe = () => {};
    await super.start();
    const at = (level: string) => (facts: object, message: string) =>
      void this.logged.push({ level, facts, message });
    const log = { info: at('info'), warn: at('warn'), error: at('error') };
    this.metrics = startMetrics(this.scheduler, this.#settings, log);
    this.observe = this.metrics.observe;
  }

  /** /vars or /vars.json, once the cluster has settled. */
  text(format: VarsFormat): Promise<string> {
    return this.#read(() => this.metrics.vars(format));
  }

  async vars(pattern = /./): Promise<Values> {
    return matching(JSON.parse(await this.text('json')) as Values, pattern);
  }

  /** /metrics, by each series' name and labels. */
  async scrape(pattern = /./): Promise<Values> {
    const text = await this.#read(() => this.metrics.prometheus());
    const series = [...text.matchAll(/^(\w.*) (\S+)$/gm)].map(([, name, n]) => [name, Number(n)]);
    return matching(Object.fromEntries(series) as Values, pattern);
  }

  /** A rendering waits on promises and on virtual time by turns. */
  async #read(render: () => Promise<string[]>): Promise<string> {
    this.settle();
    const pieces = render();
    while (!(await Promise.race([pieces, setImmediate(false)]))) this.settle();
    return (await pieces).join('');
  }
}
