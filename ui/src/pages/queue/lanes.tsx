/** The parts of the time line. Each lane repeats what its row says in words. */
import type { CSSProperties, ReactNode } from 'react';
import type { QueueEntry } from '../../../../src/protocol/queue.ts';
import { span } from '../../lib/format.ts';
import { TICKS, type TimeScale } from '../../lib/time-scale.ts';

const percent = (share: number): string => `${100 * share}%`;
const stretch = (from: number, to: number): CSSProperties => ({
  left: percent(from),
  width: percent(to - from),
});

export function Axis({ scale }: { scale: TimeScale }): ReactNode {
  return (
    <span className="axis">
      {Array.from({ length: TICKS }, (_, i) => (
        <span key={i}>{i === 0 ? 'Now' : span(i * scale.stepMs, 2)}</span>
      ))}
    </span>
  );
}

interface RunProps {
  readonly of: QueueEntry;
  readonly scale: TimeScale;
  readonly children?: ReactNode;
}

/** It fades out if its end is unknown or beyond the edge. */
function Run({ of, scale: { placeOf }, children }: RunProps): ReactNode {
  const [from, to] = [placeOf(of.expectedStart), placeOf(of.expectedEnd)];
  return (
    <i
      className="run"
      style={stretch(from, to)}
      data-held={of.holdCount > 0 || undefined}
      data-open={to === 1 || undefined}
      title={of.job}
    >
      {children}
    </i>
  );
}

export function JobLane({ of, scale }: { of: QueueEntry; scale: TimeScale }): ReactNode {
  const promised = scale.placeOf(of.startsBy);
  return (
    <div className="lane" aria-hidden="true">
      <i
        className="waits"
        style={stretch(0, scale.placeOf(of.expectedStart))}
        data-open={!of.expectedStart || undefined}
      />
      {of.expectedStart && <Run of={of} scale={scale} />}
      {promised < 1 && <i className="promise" style={{ left: percent(promised) }} />}
    </div>
  );
}

/** Other work has the room until the job for which it is held begins. */
export function HoldLane({ of, scale }: { of: QueueEntry; scale: TimeScale }): ReactNode {
  const users = of.heldBy.map(({ job }) => job).join(', ');
  return (
    <div className="lane" aria-hidden="true">
      <i
        className="used"
        style={stretch(0, scale.placeOf(of.expectedStart))}
        data-open={!of.expectedStart || undefined}
        title={users}
      >
        <span>{users}</span>
      </i>
      {of.expectedStart && (
        <Run of={of} scale={scale}>
          <span>{of.job}</span>
        </Run>
      )}
    </div>
  );
}

export function Legend(): ReactNode {
  return (
    <div className="legend lane-key" aria-hidden="true">
      <span>
        <i className="waits" /> Waits
      </span>
      <span>
        <i className="run" /> Expected to run
      </span>
      <span>
        <i className="run" data-held /> Room is held for it
      </span>
      <span>
        <i className="promise" /> Starts by
      </span>
    </div>
  );
}
