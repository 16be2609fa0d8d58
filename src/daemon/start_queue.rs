//! When each probe is next due. Times are monotonic, so a step of the clock moves nothing.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::time::Duration;

use tokio::time::Instant;

/// Few probes all start at once, nearly; many are spread over their interval.
const WIDEST_STAGGER: Duration = Duration::from_millis(25);
/// After a pause, overdue probes start at most this many times faster than usual: all at once
/// they would need the memory of all, and would measure one another.
const CATCH_UP: f64 = 2.0;
const WIDEST_SPACING: Duration = Duration::from_millis(5);
/// What may start together, since timers are coarser than the spacing of many probes.
const BURST: Duration = Duration::from_millis(20);

/// Holds the probes that are not running, by their place in the config.
#[derive(Default)]
pub struct StartQueue {
    waiting: BinaryHeap<Reverse<(Instant, usize)>>,
    spacing: Duration,
    not_before: Option<Instant>,
}

impl StartQueue {
    pub fn for_intervals(intervals: impl Iterator<Item = Duration>) -> Self {
        let per_second: f64 = intervals.map(|interval| interval.as_secs_f64().recip()).sum();
        let spacing = (CATCH_UP * per_second).max(WIDEST_SPACING.as_secs_f64().recip()).recip();
        Self { spacing: Duration::from_secs_f64(spacing), ..Self::default() }
    }

    pub fn add(&mut self, place: usize, due: Instant) {
        self.waiting.push(Reverse((due, place)));
    }

    pub fn next_start(&self) -> Option<Instant> {
        self.waiting.peek().map(|Reverse((due, _))| *due.max(&self.not_before.unwrap_or(*due)))
    }

    /// The place of a probe to start now.
    pub fn take(&mut self, now: Instant) -> Option<usize> {
        self.next_start().filter(|start| *start <= now)?;
        let earliest = now.checked_sub(BURST).unwrap_or(now);
        self.not_before = Some(self.not_before.unwrap_or(earliest).max(earliest) + self.spacing);
        self.waiting.pop().map(|Reverse((_, place))| place)
    }
}

/// How long the `nth` of `new` probes waits for its first run.
pub fn stagger(nth: usize, new: usize, interval: Duration) -> Duration {
    (interval / new as u32).min(WIDEST_STAGGER) * nth as u32
}

/// From the start of a run to the start of the next. The first gap scatters probes, and daemons,
/// that started together; the later ones keep them from falling into step.
pub fn gap(interval: Duration, first: bool, random: f64) -> Duration {
    interval.mul_f64(if first { 0.5 + 0.5 * random } else { 0.9 + 0.2 * random })
}

#[cfg(test)]
mod tests {
    use super::*;

    const INTERVAL: Duration = Duration::from_secs(15);

    #[test]
    fn probes_start_when_they_are_due_and_in_that_order() {
        let now = Instant::now();
        let mut queue = StartQueue::for_intervals([INTERVAL; 2].into_iter());
        queue.add(0, now + 2 * INTERVAL);
        queue.add(1, now + INTERVAL);
        assert_eq!(queue.next_start(), Some(now + INTERVAL));
        let taken = [0, 1, 1, 2, 3].map(|intervals| queue.take(now + intervals * INTERVAL));
        assert_eq!(taken, [None, Some(1), None, Some(0), None]);
    }

    #[test]
    fn after_a_pause_overdue_probes_start_a_few_at_a_time() {
        let start = Instant::now();
        let mut queue = StartQueue::for_intervals([INTERVAL; 1000].into_iter());
        (0..1000).for_each(|place| queue.add(place, start));
        let woken = start + 10 * INTERVAL;
        assert_eq!(std::iter::from_fn(|| queue.take(woken)).count(), 5);
        let mut last = woken;
        while let Some(next) = queue.next_start() {
            last = next;
            queue.take(next).unwrap();
        }
        assert_eq!((last - woken).as_secs(), 4);
    }

    #[test]
    fn every_probe_first_runs_within_its_interval() {
        assert_eq!(stagger(19, 20, INTERVAL), Duration::from_millis(475));
        assert_eq!(stagger(9_999, 10_000, INTERVAL), Duration::from_micros(14_998_500));
    }

    #[test]
    fn jitter_is_a_tenth_either_way() {
        let gaps = [(false, 0.0), (false, 1.0), (true, 0.0), (true, 1.0)];
        let gaps = gaps.map(|(first, random)| gap(INTERVAL, first, random).as_millis());
        assert_eq!(gaps, [13_500, 16_500, 7_500, 15_000]);
    }
}
