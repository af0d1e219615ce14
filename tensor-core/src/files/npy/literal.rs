//! The Python literals that occur in a `.npy` header, as Python 2 or 3 prints them.

/// Deeper nesting is refused, so that the parser cannot overflow the stack.
const MOST_DEPTH: usize = 16;

pub enum PythonLiteral<'a> {
    Text(&'a str),
    Flag(bool),
    Count(usize),
    /// A tuple or a list.
    Sequence(Vec<PythonLiteral<'a>>),
    Dictionary(Vec<(&'a str, PythonLiteral<'a>)>),
}

impl<'a> PythonLiteral<'a> {
    pub fn parse(text: &'a str) -> Option<Self> {
        let mut rest = Rest(text);
        rest.literal(0).filter(|_| rest.0.trim().is_empty())
    }
}

/// The text that is still to be read.
struct Rest<'a>(&'a str);

impl<'a> Rest<'a> {
    fn eat(&mut self, token: &str) -> bool {
        self.0
            .trim_start()
            .strip_prefix(token)
            .map(|rest| self.0 = rest)
            .is_some()
    }

    fn literal(&mut self, depth: usize) -> Option<PythonLiteral<'a>> {
        let inner = |rest: &mut Self| rest.literal(depth + 1);
        if depth > MOST_DEPTH {
            None
        } else if self.eat("{") {
            let field =
                |rest: &mut Self| Some((rest.text().filter(|_| rest.eat(":"))?, inner(rest)?));
            self.items("}", field).map(PythonLiteral::Dictionary)
        } else if self.eat("(") {
            self.items(")", inner).map(PythonLiteral::Sequence)
        } else if self.eat("[") {
            self.items("]", inner).map(PythonLiteral::Sequence)
        } else if self.eat("True") {
            Some(PythonLiteral::Flag(true))
        } else if self.eat("False") {
            Some(PythonLiteral::Flag(false))
        } else {
            self.count()
                .map(PythonLiteral::Count)
                .or_else(|| self.text().map(PythonLiteral::Text))
        }
    }

    fn items<T>(&mut self, end: &str, item: impl Fn(&mut Self) -> Option<T>) -> Option<Vec<T>> {
        let mut items = Vec::new();
        while !self.eat(end) {
            items.push(item(self)?);
            if !self.eat(",") {
                return self.eat(end).then_some(items);
            }
        }
        Some(items)
    }

    fn count(&mut self) -> Option<usize> {
        let text = self.0.trim_start();
        let (digits, rest) = text.split_at(text.bytes().take_while(u8::is_ascii_digit).count());
        let count = digits.parse().ok()?;
        // Python 2 marks its long integers.
        self.0 = rest.strip_prefix(['L', 'l']).unwrap_or(rest);
        Some(count)
    }

    fn text(&mut self) -> Option<&'a str> {
        // Python 2 marks its Unicode strings.
        self.eat("u");
        let quote = ["'", "\""].into_iter().find(|quote| self.eat(quote))?;
        let (text, rest) = self.0.split_once(quote)?;
        self.0 = rest;
        Some(text)
    }
}
