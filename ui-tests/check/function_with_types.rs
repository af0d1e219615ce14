indicial::function! {
    fn twice(x: f32) { x + x }
}

fn main() {}
