/** Hosts as a person describes them, for `agent --simulate` and for `simulate`. */
import { z } from 'zod';
import { attributeName, attributeValue, valuesIn } from '../model/constraints.ts';
import { WHOLE_GPU } from '../model/resources.ts';
import { fields } from '../model/schema.ts';
import { size, thousandths } from '../model/units.ts';
import { hostName, MAX_ATTRIBUTE_VALUES, MAX_ATTRIBUTES, MAX_GPUS } from './agent.ts';

export const MAX_HOSTS = 50_000;
/** One is kept for the host's name. */
const MAX_GIVEN_ATTRIBUTES = MAX_ATTRIBUTES - 1;

export const wholeGpus = thousandths.refine(
  (n) => n % WHOLE_GPU === 0 && n <= MAX_GPUS * WHOLE_GPU,
  `a host has a whole number of GPUs, up to ${MAX_GPUS}`,
);

/** A host's own attributes. Its name is added to them later, as `host`. */
export const givenAttributes = z
  .record(
    attributeName.refine((name) => name !== 'host', "host is always the host's name; remove it"),
    z.preprocess(
      (given) =>
        typeof given === 'string' ? valuesIn(given, MAX_ATTRIBUTE_VALUES) : [given].flat(),
      z
        .array(attributeValue)
        .min(1)
        .max(MAX_ATTRIBUTE_VALUES, `give at most ${MAX_ATTRIBUTE_VALUES} values`),
    ),
  )
  .refine(
    (all) => Object.keys(all).length <= MAX_GIVEN_ATTRIBUTES,
    `give at most ${MAX_GIVEN_ATTRIBUTES} attributes`,
  );

export const simulatedHostsSchema = z
  .array(
    fields({
      name: hostName,
      resources: fields({
        cpu: thousandths,
        ram: size,
        disk: size.prefault('1TiB'),
        gpu: wholeGpus.prefault(0),
      }),
      attributes: givenAttributes.default({}),
    }),
    'must be a list of hosts, each with a name and resources',
  )
  .min(1, 'give at least one host')
  .max(MAX_HOSTS, `give at most ${MAX_HOSTS} hosts`)
  .superRefine((hosts, context) => {
    const names = new Set<string>();
    for (const [i, { name }] of hosts.entries()) {
      const message = `two hosts are called ${name}; rename one`;
      if (names.has(name)) context.addIssue({ code: 'custom', path: [i, 'name'], message });
      names.add(name);
    }
  });

export type SimulatedHost = z.output<typeof simulatedHostsSchema>[number];
