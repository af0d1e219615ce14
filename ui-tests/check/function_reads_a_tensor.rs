indicial::function! {
    fn scaled(x) { x * w[0] }
}

fn main() {}
