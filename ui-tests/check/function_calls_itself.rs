indicial::function! {
    fn forever(x) { {forever}(x) }
}

fn main() {}
