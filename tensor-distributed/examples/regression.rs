use indicial::prelude::*;
use indicial_distributed::{Reduction, World};

fn main() -> indicial::Result<()> {
    let world = World::init()?;
    let rng = &mut Rng::new(0);
    let x = Tensor::<R2<1000, 4>>::normal(0.0, 1.0, rng);
    let y = x.matmul(&Tensor::from([[1.0], [-2.0], [3.0], [0.5]]));

    let mut model = nn::Linear::new(Const::<4>, Const::<1>, rng);
    world.broadcast(&mut model)?;
    let mut optimizer = nn::Sgd::new(0.1, 0.0);
    for share in world.shuffled_batches(1000, 32, rng)? {
        let inputs = x.index_select::<0, _>(&share.positions);
        let targets = y.index_select::<0, _>(&share.positions);
        let loss = nn::mse(&model.forward(&inputs), &targets) * share.weight;
        let mut gradients = loss.backward();
        world.average(&model, &mut gradients)?;
        optimizer.step(&mut model, &gradients);

        let loss = world.all_reduce(&loss, Reduction::Mean)?;
        if world.rank() == 0 {
            println!("step {}: loss {:.4}", optimizer.steps(), loss.item());
        }
    }
    Ok(())
}
