use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use statrs_py_core::runtime::blocks;
use statrs_py_core::runtime::pipeline::{Pipeline, Work};
use statrs_py_core::{Context, Error, ensure, invalid};

const LARGE: usize = usize::MAX;

#[test]
fn a_sum_has_the_same_bits_on_any_number_of_threads() {
    let sum = |threads| {
        let part = |range: std::ops::Range<usize>| Ok(range.map(|i| (i as f64).sin()).sum());
        let add = |total: &mut f64, part: f64| *total += part;
        Context::new(threads).fold(blocks(200_001, 1000), LARGE, part, 0.0, add).unwrap()
    };
    assert_eq!([sum(2), sum(7)], [sum(1); 2]);
}

#[test]
fn small_work_stays_on_the_calling_thread() {
    let threads = Context::new(4).map(0..100, 1000, |_| Ok(std::thread::current().id()));
    assert_eq!(threads.unwrap(), [std::thread::current().id(); 100]);
}

#[test]
fn the_earliest_failure_is_reported() {
    let outcome = Context::new(4).for_each(0..1000, LARGE, |item| {
        if item == 10 {
            std::thread::sleep(Duration::from_millis(20));
        }
        ensure!(item < 10, "item {item}");
        Ok(())
    });
    assert_eq!(outcome, Err(invalid!("item 10")));
}

#[test]
fn nested_loops_visit_every_item() {
    let (context, visits) = (Context::new(3), AtomicUsize::new(0));
    let visit = |_| {
        visits.fetch_add(1, SeqCst);
        Ok(())
    };
    context.for_each(0..50, LARGE, |_| context.for_each(0..200, LARGE, visit)).unwrap();
    assert_eq!(visits.into_inner(), 10_000);
}

#[test]
fn endless_work_stops_when_asked() {
    let context = Context::interruptible(3, &|_| true);
    let outcome = context.for_each(0..3, LARGE, |_| {
        loop {
            context.check()?
        }
    });
    assert_eq!(outcome, Err(Error::Interrupted));
}

#[test]
fn a_pipeline_gives_each_stage_the_batches_in_order_until_one_fails() {
    let run = |bad_batch: usize| {
        let (work, mut stages) = (Work { n_batches: 500, nanos: 1 << 30 }, [vec![], vec![]]);
        let load = |index: usize, batch: &mut usize| {
            *batch = index;
            if index == bad_batch { Err(Error::Interrupted) } else { Ok(()) }
        };
        let apply = |seen: &mut Vec<usize>, batch: &usize| seen.push(*batch);
        Pipeline::default()
            .run(&Context::new(3), work, &mut [0; 3], &mut stages, load, apply)
            .map(|()| stages)
    };
    let all: Vec<_> = (0..500).collect();
    assert_eq!(run(usize::MAX).unwrap(), [all.clone(), all]);
    assert!(run(77).is_err());
}
