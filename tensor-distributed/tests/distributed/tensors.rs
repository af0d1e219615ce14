//! Exchanges of tensors against values that each rank works out by itself.

use crate::job::{on_ranks, split};
use indicial::prelude::*;
use indicial_distributed::{Reduction, World};
use std::{fs, thread, time::Duration};

/// What a rank passes: a transposed view, with its least and greatest elements on different ranks.
fn contribution<E: Element>(rank: usize) -> Tensor<R2<3, 2>, E> {
    let element = |[row, column]: [usize; 2]| ((rank + row + 2 * column) % 4 * 3) as i64;
    Tensor::<R2<2, 3>, i64>::from_fn(element)
        .cast::<E>()
        .transpose::<0, 1>()
}

pub fn check_copies<E: Element>(world: &World, device: &Device) {
    let own = contribution::<E>(world.rank()).to(device);
    let root = world.size() - 1;
    let received = world.broadcast_tensor(&own, root).unwrap();
    assert_eq!(received.device(), *device);
    assert_eq!(received.to_vec(), contribution::<E>(root).to_vec());
    let all: Vec<_> = world
        .all_gather(&own)
        .unwrap()
        .iter()
        .map(Tensor::to_vec)
        .collect();
    let expected: Vec<_> = (0..world.size())
        .map(|rank| contribution::<E>(rank).to_vec())
        .collect();
    assert_eq!(all, expected);
}

pub fn check_reductions<E: Numeric>(world: &World, device: &Device) {
    let own = contribution::<E>(world.rank()).to(device);
    let column = |position: usize| {
        (0..world.size()).map(move |rank| contribution::<f64>(rank).to_vec()[position])
    };
    for reduction in [
        Reduction::Sum,
        Reduction::Min,
        Reduction::Max,
        Reduction::Mean,
    ] {
        if reduction == Reduction::Mean && !E::DTYPE.is_float() {
            continue;
        }
        let expected = Tensor::<R1<6>, f64>::from_fn(|[position]| match reduction {
            Reduction::Sum => column(position).sum(),
            Reduction::Min => column(position).fold(f64::MAX, f64::min),
            Reduction::Max => column(position).fold(f64::MIN, f64::max),
            _ => column(position).sum::<f64>() / world.size() as f64,
        });
        let found = world.all_reduce(&own, reduction).unwrap();
        assert_eq!(
            found.to_vec(),
            expected.cast::<E>().to_vec(),
            "{reduction:?} of {}",
            E::DTYPE
        );
    }
    assert_eq!(own.to_vec(), contribution::<E>(world.rank()).to_vec());
}

pub fn check_empty_tensors(world: &World, device: &Device) {
    let empty = Tensor::<R2<0, 3>>::zeros().to(device);
    assert_eq!(world.broadcast_tensor(&empty, 0).unwrap().sizes(), [0, 3]);
    assert_eq!(
        world.all_reduce(&empty, Reduction::Mean).unwrap().sizes(),
        [0, 3]
    );
    assert_eq!(world.all_gather(&empty).unwrap().len(), world.size());
}

#[test]
fn every_element_type_is_broadcast_gathered_and_reduced() {
    on_ranks(&[1, 2, 3], |world| {
        let cpu = &Device::cpu();
        macro_rules! check {
            ($($E:ty),*) => {$(
                check_copies::<$E>(world, cpu);
                check_reductions::<$E>(world, cpu);
            )*};
        }
        check!(f32, f64, f16, bf16, i8, u8, i32, i64);
        check_copies::<bool>(world, cpu);
        check_empty_tensors(world, cpu);
    });
}

#[test]
fn sums_of_bytes_wrap_and_results_are_not_tracked() {
    on_ranks(&[2], |world| {
        let sum = world.all_reduce(&Tensor::<R1<300>, u8>::full(200), Reduction::Sum);
        assert_eq!(sum.unwrap().to_vec(), [144; 300]);
        let leaf = Tensor::from(1.5f32).requires_grad();
        let sum = world.all_reduce(&leaf, Reduction::Sum).unwrap();
        assert_eq!((sum.item(), sum.is_tracked()), (3.0, false));
    });
}

#[test]
fn tensors_longer_than_one_message_arrive_whole() {
    const LEN: usize = (4 << 20) + 5;
    on_ranks(&[2], |world| {
        let ramp = |factor: i64| (0..LEN as i64).map(|n| n * factor).collect::<Vec<_>>();
        let own = Tensor::from_vec(ramp(world.rank() as i64 + 1), (Dyn::<'n'>(LEN),)).unwrap();
        let doubled = ramp(2);
        assert!(world.broadcast_tensor(&own, 1).unwrap().to_vec() == doubled);
        assert!(world.all_reduce(&own, Reduction::Sum).unwrap().to_vec() == ramp(3));
        let all = world.all_gather(&own).unwrap();
        assert!(all[0].to_vec() == ramp(1) && all[1].to_vec() == doubled);
    });
}

#[test]
fn a_barrier_waits_for_the_slowest_rank() {
    split(
        |launcher| launcher.succeed(3, ""),
        |rank| {
            let world = &rank.world;
            assert_eq!((world.size(), world.local_rank()), (3, world.rank()));
            let note = rank.folder.join("arrived");
            if world.rank() == 2 {
                thread::sleep(Duration::from_millis(300));
                fs::write(&note, "").unwrap();
            }
            world.barrier().unwrap();
            assert!(note.exists());
        },
    );
}
