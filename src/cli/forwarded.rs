//! Flags that one command checks and then hands to another.

use std::ffi::OsString;
use std::marker::PhantomData;

use clap::parser::ValueSource;
use clap::{ArgMatches, Args, Command, FromArgMatches};

/// The flags of `T` as they were typed. Those set by variables are left out, since a child process inherits them.
pub struct Forwarded<T> {
    pub arguments: Vec<OsString>,
    flags: PhantomData<T>,
}

impl<T: Args> FromArgMatches for Forwarded<T> {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        T::from_arg_matches(matches)?;
        let mut arguments = Vec::new();
        for flag in T::augment_args(Command::new("")).get_arguments() {
            let id = flag.get_id().as_str();
            let Some(long) = flag.get_long().filter(|_| matches.value_source(id) == Some(ValueSource::CommandLine))
            else {
                continue;
            };
            for value in matches.get_raw(id).into_iter().flatten() {
                let mut argument = OsString::from(format!("--{long}"));
                if flag.get_action().takes_values() {
                    argument.extend(["=".as_ref(), value]);
                }
                arguments.push(argument);
            }
        }
        Ok(Self { arguments, flags: PhantomData })
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        *self = Self::from_arg_matches(matches)?;
        Ok(())
    }
}

impl<T: Args> Args for Forwarded<T> {
    fn augment_args(command: Command) -> Command {
        T::augment_args(command)
    }

    fn augment_args_for_update(command: Command) -> Command {
        T::augment_args_for_update(command)
    }
}
