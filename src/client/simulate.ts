import { z } from 'zod';
import { Refusal } from '../model/errors.ts';
import { jsonLines } from '../protocol/inspection.ts';
import type {
  Prediction,
  QuestionInput,
  SimulationLine,
  SimulationProgress,
} from '../protocol/simulation.ts';
import { callOf } from './call-of.ts';
import type { Endpoint } from './endpoint.ts';
import { send } from './http.ts';

export interface SimulateOptions {
  /** Ends the simulation. */
  readonly signal?: AbortSignal;
  readonly onProgress?: (progress: SimulationProgress) => void;
}

export async function askWhatIf(
  endpoint: Endpoint,
  body: QuestionInput,
  { signal, onProgress }: SimulateOptions,
): Promise<Prediction> {
  const query = { progress: true };
  const call = callOf('POST /v1/simulate', { query, body, endless: true, signal });
  const response = await send(endpoint, call);
  try {
    for await (const line of jsonLines(response, z.custom<SimulationLine>())) {
      if ('prediction' in line) return line.prediction;
      if ('refusal' in line) throw new Refusal(line.refusal.code, line.refusal.message);
      onProgress?.(line.progress);
    }
  } catch (error) {
    if (error instanceof Refusal || !response.errored) throw error;
  }
  throw new Refusal('unavailable', 'The simulation broke off before its answer; ask again.');
}
