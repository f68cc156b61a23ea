/**
 * Finds what a tag stands for now, by having a node pull it for a pod that does nothing. Only the
 * nodes need a way to the registry, and Boreal cannot read the Secrets that hold the logins.
 */
import { randomBytes } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import type { V1Pod } from '@kubernetes/client-node';
import { SECOND } from '../../../model/clock.ts';
import { type ImageLookup, MAX_STATUS_TEXT } from '../../../protocol/agent.ts';
import { type Api, ignoring } from './api.ts';
import { lookupPodOf, type Owner } from './pod-spec.ts';
import { containerStatusesOf, hasEnded, imageDigestOf, PULL_FAULTS } from './pod-status.ts';

const POLL_MS = 250;
const TIMEOUT_MS = 15 * SECOND;

export async function lookUpImage(
  api: Api,
  owner: Owner,
  host: string,
  image: string,
): Promise<ImageLookup> {
  const name = `image-lookup-${randomBytes(8).toString('hex')}`;
  const path = `${api.home}/pods/${name}`;
  const deadlineMs = Date.now() + TIMEOUT_MS;
  await api.write('POST', `${api.home}/pods`, lookupPodOf(name, host, image, owner));
  try {
    for (; Date.now() < deadlineMs; await sleep(POLL_MS)) {
      const answer = answerOf(await api.read<V1Pod>(path));
      if (answer) return answer;
    }
    return { failure: 'it is still being pulled, so the tag may have moved' };
  } finally {
    await api.write('DELETE', path).catch(ignoring(404));
  }
}

function answerOf(pod: V1Pod): ImageLookup | undefined {
  const digest = imageDigestOf(pod);
  if (digest) return { digest };
  const { reason = '', message = reason } = containerStatusesOf(pod)[0]?.state?.waiting ?? {};
  if (PULL_FAULTS.includes(reason)) return { failure: message.slice(-MAX_STATUS_TEXT) };
  return hasEnded(pod) ? { failure: 'the node did not name its digest' } : undefined;
}
