//! Writes a conversation as the text that a model was trained on.

use crate::{stored, vocabulary};
use anyhow::{Context, Result, anyhow};
use indicial::{Gguf, GgufValue};
use minijinja::{Environment, Error, ErrorKind, context, value::Kwargs};
use serde_json::Value;
use std::{collections::BTreeMap, path::PathBuf};

const NAME: &str = "chat template";
const NONE: &str =
    "the model has no chat template, so it is not meant for --chat; try its Instruct version";

#[derive(serde::Serialize)]
pub struct Message {
    pub role: &'static str,
    pub content: String,
}

pub struct Template {
    environment: Environment<'static>,
    /// The texts of `bos_token` and the like.
    specials: BTreeMap<String, String>,
}

impl Template {
    /// Jinja, with the settings and the functions that transformers gives it.
    pub fn new(source: String, specials: BTreeMap<String, String>) -> Result<Self> {
        let mut environment = Environment::new();
        environment.set_trim_blocks(true);
        environment.set_lstrip_blocks(true);
        environment
            .set_unknown_method_callback(minijinja_contrib::pycompat::unknown_method_callback);
        environment.add_function("raise_exception", |message: String| {
            Err::<(), _>(refusal(message))
        });
        environment.add_function("strftime_now", |format: &str| {
            jiff::fmt::strtime::format(format, &jiff::Zoned::now())
                .map_err(|error| refusal(error.to_string()))
        });
        environment.add_filter("tojson", to_json);
        // These two only mark the replies, for training.
        let marks = regex::Regex::new(r"\{%([-+]?\s*(?:end)?)generation(\s*[-+]?)%\}")?;
        let source = marks
            .replace_all(&source, "{%${1}with${2}%}")
            .replace("\r\n", "\n");
        environment
            .add_template_owned(NAME, source)
            .context("cannot use the model's chat template")?;
        Ok(Self {
            environment,
            specials,
        })
    }

    /// Reads `chat_template.jinja`, or else the template in `tokenizer_config.json`.
    pub fn load(file: impl Fn(&str) -> Result<PathBuf>) -> Result<Self> {
        let config: Value =
            stored::optional_json(file("tokenizer_config.json"))?.unwrap_or_default();
        let source = match (
            stored::optional(file("chat_template.jinja"))?,
            &config["chat_template"],
        ) {
            (Some(path), _) => Some(stored::text(&path)?),
            (None, Value::Array(named)) => {
                let usual = named.iter().find(|it| it["name"] == "default");
                usual
                    .and_then(|it| it["template"].as_str())
                    .map(String::from)
            }
            (None, one) => one.as_str().map(String::from),
        };
        let special = |(key, token): (&String, &Value)| {
            let text = token
                .as_str()
                .or(token["content"].as_str())
                .filter(|_| key.ends_with("_token"))?;
            Some((key.clone(), text.into()))
        };
        Self::new(
            source.context(NONE)?,
            config
                .as_object()
                .into_iter()
                .flatten()
                .filter_map(special)
                .collect(),
        )
    }

    pub fn of_gguf(file: &Gguf) -> Result<Self> {
        let source =
            stored::setting(file, "tokenizer.chat_template", GgufValue::as_str)?.context(NONE)?;
        let mut specials = BTreeMap::new();
        for (role, name) in [
            ("bos", "bos_token"),
            ("eos", "eos_token"),
            ("unknown", "unk_token"),
            ("padding", "pad_token"),
        ] {
            specials.extend(
                vocabulary::special(file, role)?.map(|(_, text)| (name.into(), text.into())),
            );
        }
        Self::new(source.into(), specials)
    }

    /// The text of the token that ends a turn.
    pub fn end(&self) -> Option<&str> {
        self.specials.get("eos_token").map(String::as_str)
    }

    /// The conversation, up to where the model's reply starts.
    pub fn render(&self, messages: &[Message]) -> Result<String> {
        let specials = minijinja::Value::from_serialize(&self.specials);
        let all = context! { messages, add_generation_prompt => true, tools => (), documents => (), ..specials };
        let rendered = self.environment.get_template(NAME)?.render(all);
        rendered
            .map_err(|error| anyhow!("the model's chat template refuses the conversation: {error}"))
    }
}

fn refusal(message: String) -> Error {
    Error::new(ErrorKind::InvalidOperation, message)
}

/// JSON as Python spaces it. Jinja's own filter would also escape it for HTML.
fn to_json(value: minijinja::Value, options: Kwargs) -> Result<String, Error> {
    let text = serde_json::to_string_pretty(&value).map_err(|error| refusal(error.to_string()))?;
    let Some(indent) = options.get::<Option<usize>>("indent")? else {
        let spaced =
            |line: &str| line.trim_start().to_string() + if line.ends_with(',') { " " } else { "" };
        return Ok(text.lines().map(spaced).collect());
    };
    let indented = |line: &str| {
        let rest = line.trim_start();
        " ".repeat((line.len() - rest.len()) / 2 * indent) + rest
    };
    Ok(Vec::from_iter(text.lines().map(indented)).join("\n"))
}
