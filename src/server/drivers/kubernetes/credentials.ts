/** Where the API server is, and how to prove who we are. */
import { existsSync, readFileSync } from 'node:fs';
import type { Agent } from 'node:http';
import type { RequestOptions } from 'node:https';
import { homedir } from 'node:os';
import { dirname, join, resolve } from 'node:path';
// The package's index would bring its whole generated client into the bundle.
import { KubeConfig } from '@kubernetes/client-node/dist/config.js';
import { parse } from 'yaml';
import { messageOf, Refusal } from '../../../model/errors.ts';
import type { KubernetesSettings } from './settings.ts';

export interface Credentials {
  readonly server: string;
  /** Holds the certificates and any proxy, and keeps its connections open. */
  readonly agent: Agent;
  readonly headers: Readonly<Record<string, string>>;
}

type Source = Pick<KubernetesSettings, 'kubeconfig' | 'context'>;

/** Throws a Refusal that says what is wrong with the file. */
export function readKubeconfig({ kubeconfig, context }: Source): KubeConfig {
  const config = new KubeConfig();
  const usual = join(homedir(), '.kube', 'config');
  const path = kubeconfig ?? (process.env.KUBECONFIG || undefined);
  const refuse = (message: string): never => {
    throw new Refusal('invalid', message);
  };
  if (path === undefined && process.env.KUBERNETES_SERVICE_HOST) config.loadFromCluster();
  else if (path === undefined && !existsSync(usual)) {
    refuse('There is no kubeconfig, and this is not a pod; give one with --kubeconfig FILE.');
  } else {
    try {
      for (const file of kubeconfig ? [kubeconfig] : (path ?? usual).split(':').filter(Boolean)) {
        config.mergeConfig(readOne(file), Boolean(config.currentContext));
      }
    } catch (error) {
      // The rest of a parser's message quotes the file, tokens and all.
      refuse(`Cannot read the kubeconfig ${path ?? usual}: ${messageOf(error).split('\n')[0]}`);
    }
  }
  if (context !== undefined) config.setCurrentContext(context);
  const known = config.contexts.map(({ name }) => name).join(', ') || 'none';
  if (!config.getContextObject(config.currentContext)) {
    const fault = config.currentContext ? `context ${config.currentContext}` : 'current context';
    refuse(`The kubeconfig has no ${fault}; set kubernetes.context to one that it has (${known}).`);
  }
  if (!config.getCurrentUser() || !URL.canParse(config.getCurrentCluster()?.server ?? '')) {
    refuse(`The context ${config.currentContext} needs a user, and a cluster with a server's URL.`);
  }
  return config;
}

/** The library passes over `tokenFile`, which kubectl follows. */
function readOne(file: string): KubeConfig {
  const config = new KubeConfig();
  config.loadFromFile(file);
  const { users } = parse(readFileSync(file, 'utf8')) as {
    users?: { name: string; user?: { tokenFile?: string } }[];
  };
  config.users = config.users.map((user) => {
    const tokenFile = users?.find(({ name }) => name === user.name)?.user?.tokenFile;
    if (tokenFile === undefined) return user;
    const source = { tokenFile: resolve(dirname(file), tokenFile) };
    return { ...user, authProvider: { name: 'tokenFile', config: source } };
  });
  return config;
}

/** May run the kubeconfig's credential plugin. */
export async function credentialsFrom(config: KubeConfig): Promise<Credentials> {
  const options: RequestOptions = {};
  await config.applyToHTTPSOptions(options);
  const headers = Object.entries(options.headers ?? {}).map(([name, value]) => [
    name,
    String(value).trim(),
  ]);
  return {
    server: config.getCurrentCluster()!.server.replace(/\/+$/, ''),
    agent: Object.assign(options.agent as Agent, { keepAlive: true }),
    headers: Object.fromEntries(headers) as Record<string, string>,
  };
}
