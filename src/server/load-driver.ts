/** The drivers to choose from. Each is loaded only if it is chosen. */
import { dirname, resolve } from 'node:path';
import type { DriverName } from '../model/host.ts';
import type { ServerConfig } from './config.ts';
import type { ClusterDriver, DriverTerm } from './drivers/driver.ts';
import { mesosSettingsOf } from './drivers/mesos/settings.ts';

export type MakeDriver = (term: DriverTerm) => ClusterDriver;

/** Runs once, before the server stands for election, so that bad settings stop it at once. */
type PrepareDriver = (config: ServerConfig, configFile: string | undefined) => Promise<MakeDriver>;

export const DRIVERS: Record<DriverName, PrepareDriver> = {
  async agents() {
    const { AgentDriver } = await import('./drivers/agents/agent-driver.ts');
    return (term) => new AgentDriver(term);
  },
  async kubernetes({ kubernetes }, configFile = '.') {
    const { prepareKubernetes } = await import('./drivers/kubernetes/kubernetes-driver.ts');
    const kubeconfig = kubernetes.kubeconfig && resolve(dirname(configFile), kubernetes.kubeconfig);
    return prepareKubernetes({ ...kubernetes, kubeconfig });
  },
  async mesos({ mesos }, configFile = '.') {
    const settings = mesosSettingsOf(mesos, dirname(configFile));
    const { MesosDriver } = await import('./drivers/mesos/mesos-driver.ts');
    return (term) => new MesosDriver(settings, term);
  },
};
