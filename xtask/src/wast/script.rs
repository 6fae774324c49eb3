//! The state of one script, and what each of its directives does.

use std::collections::HashMap;

use anyhow::{Context, Result, bail, ensure};
use davit_wasm::{Engine, Error, Extern, Imports, Instance, Module, Store, Val};
use wast::token::Id;
use wast::{QuoteWat, WastDirective, WastExecute, WastInvoke};

use super::{spectest, values};

/// What kind of directive has succeeded.
pub enum Done {
    /// One that is counted.
    Assertion,
    /// One that only prepares for others.
    Command,
}

/// What the engine made of an action that the script stated correctly.
type Outcome<T = Vec<Val>> = Result<T, Error>;

/// A script that is running.
pub struct Script<'a> {
    engine: &'a Engine,
    store: Store,
    imports: Imports,
    /// By name, with the latest under `None`.
    instances: HashMap<Option<String>, Instance>,
}

impl<'a> Script<'a> {
    /// A script that can import only from `spectest`.
    pub fn new(engine: &'a Engine) -> Result<Self> {
        let mut store = Store::new(engine);
        let imports = spectest::imports(&mut store)?;
        Ok(Self { engine, store, imports, instances: HashMap::new() })
    }

    /// Runs `directive`. The error says how it failed.
    pub fn run(&mut self, directive: WastDirective) -> Result<Done> {
        match directive {
            WastDirective::Module(module) => self.define(module)?,
            WastDirective::Register { name, module, .. } => {
                self.imports.define_instance(name, &self.store, self.instance(module)?);
            }
            WastDirective::Invoke(call) => drop(self.invoke(call)??),
            assertion => return self.check(assertion).map(|()| Done::Assertion),
        }
        Ok(Done::Command)
    }

    fn check(&mut self, assertion: WastDirective) -> Result<()> {
        match assertion {
            WastDirective::AssertReturn { exec, results, .. } => {
                values::check(&self.execute(exec)??, &results)
            }
            WastDirective::AssertTrap { exec, message, .. } => expect_trap(self.execute(exec)?, message),
            WastDirective::AssertExhaustion { call, message, .. } => expect_trap(self.invoke(call)?, message),
            WastDirective::AssertMalformed { mut module, message, .. } => match module.encode() {
                Ok(bytes) => self.expect_invalid(&bytes, message),
                Err(_) => Ok(()),
            },
            WastDirective::AssertInvalid { mut module, message, .. } => {
                self.expect_invalid(&module.encode()?, message)
            }
            WastDirective::AssertUnlinkable { mut module, message, .. } => {
                match self.instantiate(&module.encode()?) {
                    Err(Error::Link { reason, .. }) if reason.starts_with(message) => Ok(()),
                    Err(error) => bail!("expected the link error `{message}`, but got {error}"),
                    Ok(_) => bail!("expected the link error `{message}`, but the module linked"),
                }
            }
            _ => bail!("this directive is not part of Wasm 2.0's scripts"),
        }
    }

    /// If the module fails, later directives must not run against the one before it.
    fn define(&mut self, mut module: QuoteWat) -> Result<()> {
        let names = [None, module.name().map(|id| id.name().to_owned())];
        for name in &names {
            self.instances.remove(name);
        }
        let instance = self.instantiate(&module.encode()?)?;
        self.instances.extend(names.map(|name| (name, instance)));
        Ok(())
    }

    fn instantiate(&mut self, bytes: &[u8]) -> Outcome<Instance> {
        self.store.instantiate(&Module::new(self.engine, bytes)?, &self.imports)
    }

    fn instance(&self, id: Option<Id>) -> Result<Instance> {
        self.instances
            .get(&id.map(|id| id.name().to_owned()))
            .copied()
            .context("the module was not instantiated")
    }

    fn execute(&mut self, action: WastExecute) -> Result<Outcome> {
        match action {
            WastExecute::Invoke(call) => self.invoke(call),
            WastExecute::Wat(mut module) => Ok(self.instantiate(&module.encode()?).map(|_| Vec::new())),
            WastExecute::Get { module, global, .. } => {
                let found = self.store.export(self.instance(module)?, global).and_then(Extern::global);
                let found = found.with_context(|| format!("the module exports no global `{global}`"))?;
                Ok(Ok(vec![self.store.global(found)]))
            }
        }
    }

    fn invoke(&mut self, call: WastInvoke) -> Result<Outcome> {
        let args = call.args.iter().map(values::argument).collect::<Result<Vec<_>>>()?;
        Ok(self.store.invoke(self.instance(call.module)?, call.name, &args))
    }

    /// The wording of a rejection is the validator's own, and is not compared.
    fn expect_invalid(&self, bytes: &[u8], message: &str) -> Result<()> {
        match Module::new(self.engine, bytes) {
            Err(Error::Invalid { .. }) => Ok(()),
            Err(error) => bail!("expected the rejection `{message}`, but got {error}"),
            Ok(_) => bail!("expected the rejection `{message}`, but the module is accepted"),
        }
    }
}

/// A script's message may add a detail to the kind, as in `uninitialized element 2`.
fn expect_trap(outcome: Outcome, message: &str) -> Result<()> {
    match outcome {
        Err(Error::Trap(trap)) => {
            ensure!(
                message.starts_with(&trap.kind.to_string()),
                "expected the trap `{message}`, but got {trap}"
            );
            Ok(())
        }
        Err(error) => bail!("expected the trap `{message}`, but got {error}"),
        Ok(results) => bail!("expected the trap `{message}`, but got {results:?}"),
    }
}
