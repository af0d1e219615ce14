//! GPT-2 on generated weights, through the library and the command, and on the real ones.

mod command;
mod downloads;
mod forward;
mod tiny;
