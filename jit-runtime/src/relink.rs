//! The links between units that change while code runs, and the freeing of what they no longer reach.
//!
//! A link owns its target, and the target knows of it, so that invalid code can be unlinked from wherever
//! it is entered. What is unlinked is retired, since a thread may be inside it. Only these links can close
//! a cycle, so the units that have any are the suspects of a search for cycles that nothing else holds.
//!
//! A link is changed, or followed to make a handle, only in a section of the lock.

use crate::unit::{Role, Unit};
use crate::{Error, Func};
use davit_heap::{Dependent, ForkLock, HeapError, Held, Instruction, cycles, synchronize_cores};
use foldhash::{HashMap, HashSet};
use std::sync::{Arc, Weak};

/// The units that have ever had a link, and the number of them at which to search again.
static SUSPECTS: ForkLock<(Vec<Weak<Unit>>, usize)> = ForkLock::new((Vec::new(), FIRST_SEARCH));
const FIRST_SEARCH: usize = 64;

/// Where in a unit a link starts.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Socket {
    Switchboard,
    /// The index of a function, and the number of its exit.
    Exit(usize, u32),
}

/// A keyed switchboard reads the first two fields.
#[repr(C)]
pub(crate) struct Link {
    address: usize,
    key: u64,
    pub target: Func,
    /// What an exit jumps to on its way to the target.
    bridge: Option<Func>,
}

impl Link {
    pub fn new(target: &Func, key: u64, bridge: Option<Func>) -> Arc<Self> {
        let address = bridge.as_ref().unwrap_or(target).address();
        Arc::new(Self { address, key, target: target.clone(), bridge })
    }
}

/// What changes in a unit.
#[derive(Default)]
pub(crate) struct Mutable {
    pub is_invalid: bool,
    is_suspect: bool,
    pub links: HashMap<Socket, Arc<Link>>,
    /// The links that lead here, by the address of their unit's code.
    watchers: HashMap<(usize, Socket), Weak<Unit>>,
    /// The exits that have been taken or patched.
    pub exits: HashMap<Socket, History>,
}

/// What has become of an exit.
#[derive(Default)]
pub(crate) struct History {
    /// How often it has gone to the handler.
    pub count: u64,
    /// What its stub held at first, if that has been patched.
    stub: Option<Instruction>,
}

impl Unit {
    /// Makes `socket` lead to `link`, or with `None`, where it led at first. When this returns, every
    /// thread goes the new way.
    pub fn relink(self: &Arc<Self>, socket: Socket, link: Option<Arc<Link>>) -> Result<(), Error> {
        let mut held = Held::lock();
        if link.as_ref().is_some_and(|link| link.target.unit.mutable.read(&held).is_invalid) {
            return Err(Error::Invalidated);
        }
        let old = self.exchange(&mut held, socket, link.as_ref())?;
        let (suspects, due) = SUSPECTS.read(&held);
        let is_due = suspects.len() >= *due;
        drop((held, link));
        if socket != Socket::Switchboard {
            synchronize_cores();
        }
        old.into_iter().for_each(|link| davit_frames::retire(link));
        if is_due {
            reclaim();
        }
        Ok(())
    }

    /// Gives the old link, which must not be dropped in this section.
    fn exchange(
        self: &Arc<Self>,
        held: &mut Held,
        socket: Socket,
        link: Option<&Arc<Link>>,
    ) -> Result<Option<Arc<Link>>, HeapError> {
        match (socket, &self.bindings.role) {
            (Socket::Switchboard, Role::Switchboard(switch)) => {
                switch.point_at(link.map(|link| (link.address, Arc::as_ptr(link) as usize)))
            }
            (Socket::Switchboard, _) => unreachable!("only a switchboard has this socket"),
            (Socket::Exit(index, exit), _) => {
                let offset = self.image.stub(index, exit);
                let first = self.mutable.read(held).exits.get(&socket).and_then(|exit| exit.stub);
                if let Some(new) =
                    link.map(|link| self.image.memory().jump(offset, link.address)).transpose()?.or(first)
                {
                    // SAFETY: a stub is one instruction, and the bridge is for this exit. Code with exits
                    // is never lent out, and an engine exists only on a CPU of a known level.
                    let old = unsafe { self.image.memory().patch(held, offset, new)? };
                    self.mutable.get(held).exits.entry(socket).or_default().stub.get_or_insert(old);
                }
            }
        }
        let (key, mutable) = ((self.image.address(0), socket), self.mutable.get(held));
        let old = mutable.links.remove(&socket);
        mutable.links.extend(link.map(|link| (socket, link.clone())));
        if !std::mem::replace(&mut mutable.is_suspect, true) {
            SUSPECTS.get(held).0.push(Arc::downgrade(self));
        }
        if let Some(old) = &old {
            old.target.unit.mutable.get(held).watchers.remove(&key);
        }
        if let Some(link) = link {
            link.target.unit.mutable.get(held).watchers.insert(key, Arc::downgrade(self));
        }
        Ok(old)
    }

    /// Gives up the links of a unit that is being dropped.
    pub fn take_linked(&mut self, callees: &mut Vec<Func>) {
        if !self.mutable.get_mut().links.is_empty() {
            let links = self.cut(&mut Held::lock());
            for Link { target, bridge, .. } in links.into_values().filter_map(Arc::into_inner) {
                callees.extend(bridge.into_iter().chain([target]));
            }
        }
    }

    /// Takes the links out of a unit that will never run again.
    fn cut(&self, held: &mut Held) -> HashMap<Socket, Arc<Link>> {
        let links = std::mem::take(&mut self.mutable.get(held).links);
        for (&socket, link) in &links {
            link.target.unit.mutable.get(held).watchers.remove(&(self.image.address(0), socket));
        }
        links
    }

    /// Patches the patch points, unlinks the unit, and adds the units that go with it to `affected`.
    fn invalidate_alone(
        &self,
        affected: &mut Vec<Arc<Self>>,
        unlinked: &mut Vec<Arc<Link>>,
    ) -> Result<(), HeapError> {
        // Declared first, so that these are dropped after the section.
        let mut watchers = Vec::new();
        let held = &mut Held::lock();
        let mutable = self.mutable.get(held);
        mutable.is_invalid = true;
        watchers.extend(mutable.watchers.iter().filter_map(|(key, unit)| Some((unit.upgrade()?, key.1))));
        let attached = mutable.links.iter().filter(|link| *link.0 != Socket::Switchboard);
        affected.extend(attached.map(|link| link.1.target.unit.clone()));

        for (offset, stub) in self.image.patch_points() {
            let memory = self.image.memory();
            // SAFETY: a patch point is one instruction, with the same state as its stub. See `exchange`.
            unsafe { memory.patch(held, offset, memory.jump(offset, memory.address() + stub)?)? };
        }
        for (watcher, socket) in &watchers {
            match watcher.bindings.role {
                Role::Glue => affected.push(watcher.clone()),
                _ => unlinked.extend(watcher.exchange(held, *socket, None)?),
            }
        }
        Ok(())
    }
}

impl Dependent for Unit {
    fn invalidate(self: Arc<Self>) -> Result<(), HeapError> {
        let (mut affected, mut unlinked, mut done) = (vec![self], Vec::new(), HashSet::default());
        let (mut next, mut outcome) = (0, Ok(()));
        while let Some(unit) = affected.get(next).cloned() {
            if done.insert(Arc::as_ptr(&unit)) {
                outcome = outcome.and(unit.invalidate_alone(&mut affected, &mut unlinked));
            }
            next += 1;
        }
        if unlinked.iter().any(|link| link.bridge.is_some()) {
            synchronize_cores();
        }
        drop(affected);
        unlinked.into_iter().for_each(|link| davit_frames::retire(link));
        outcome
    }
}

/// Frees all the code of the process that no frame, caller or handle needs, as far as that can be told
/// without waiting for any thread.
pub(crate) fn reclaim() {
    davit_frames::reclaim();
    let mut held = Held::lock();
    let suspects = &mut SUSPECTS.get(&mut held).0;
    suspects.retain(|unit| unit.strong_count() != 0);
    let reached = cycles::find(SUSPECTS.read(&held).0.iter().filter_map(Weak::upgrade), |unit, each| {
        let linked =
            unit.mutable.read(&held).links.values().flat_map(|link| link.bridge.iter().chain([&link.target]));
        linked.chain(&unit.bindings.funcs).for_each(|func| each(&func.unit));
    });
    let cut: Vec<_> = reached.iter().filter(|entry| entry.1).map(|entry| entry.0.cut(&mut held)).collect();
    let (suspects, due) = SUSPECTS.get(&mut held);
    *due = suspects.len() + (reached.len() - cut.len()) / 2 + FIRST_SEARCH;
    drop(held);
    drop((cut, reached));
    SUSPECTS.with(|(suspects, due)| {
        let before = suspects.len();
        suspects.retain(|unit| unit.strong_count() != 0);
        *due = due.saturating_sub(before - suspects.len()).max(FIRST_SEARCH);
    });
}
