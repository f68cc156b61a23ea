/** Reads what an agent sent. Nothing in it is trusted. */
import type { RawData } from 'ws';
import { z } from 'zod';
import { refusalOfMistakes } from '../../../model/errors.ts';
import { mistakesOf } from '../../../model/schema.ts';
import type { StatusUpdate } from '../../../model/status.ts';
import {
  type AgentMessage,
  agentMessage,
  MAX_STATUS_TEXT,
  statusUpdate,
} from '../../../protocol/agent.ts';

const messageSchema = z.compile(agentMessage);
const updateSchema = z.compile(statusUpdate);
const KNOWN_TYPES = new Set<string>(agentMessage.options.map(({ shape }) => shape.type.value));
const laterMessage = z.object({ type: z.string().refine((type) => !KNOWN_TYPES.has(type)) });

/** Undefined for a type that a later release has added. Throws if it is no message. */
export function readMessage(data: RawData): AgentMessage | undefined {
  const given: unknown = JSON.parse((data as Buffer).toString());
  const parsed = messageSchema.safeParse(given);
  if (parsed.success) return parsed.data;
  if (laterMessage.safeParse(given).success) return undefined;
  throw refusalOfMistakes(mistakesOf(parsed.error));
}

export interface Malformed {
  readonly cause: string;
  /** If even that much can be read, so that the agent can be told to stop sending it. */
  readonly delivery: number | undefined;
}

export function readUpdate(given: unknown): StatusUpdate | Malformed {
  const parsed = updateSchema.safeParse(given);
  if (!parsed.success) {
    const delivery = statusUpdate.pick({ delivery: true }).safeParse(given).data?.delivery;
    return { cause: refusalOfMistakes(mistakesOf(parsed.error)).message, delivery };
  }
  const update = parsed.data;
  if (update.message) update.message = copyOf(update.message.slice(0, MAX_STATUS_TEXT));
  if (update.stderr) update.stderr = copyOf(update.stderr.slice(-MAX_STATUS_TEXT));
  return update;
}

/** A slice would keep the whole of the original in memory for as long as the task is stored. */
const copyOf = (text: string): string => Buffer.from(text).toString();
