//! Loading a plugin, and calling into it.

use std::path::{Path, PathBuf};

use parking_lot::Mutex;
use tensorweir_core::{Code, Error, Result, ensure, error};

use super::abi::{self, Call, Handle};
use crate::topology::Core;

/// That of the oldest plugin that we have run.
const LEAST_MINOR_VERSION: i32 = 81;

/// A plugin. It is never unloaded, since it starts threads of its own.
pub struct Library {
    api: *const abi::Api,
    path: PathBuf,
}

// SAFETY: the table never changes, and its functions may be called from any thread.
unsafe impl Send for Library {}
// SAFETY: as for `Send`.
unsafe impl Sync for Library {}

impl Library {
    pub fn load(path: &Path) -> Result<&'static Library> {
        static LOADED: Mutex<Vec<&'static Library>> = Mutex::new(Vec::new());
        let (path, mut loaded) = (path.canonicalize().map_err(|cause| Error::io(path, &cause))?, LOADED.lock());
        if let Some(library) = loaded.iter().find(|library| library.path == path) {
            return Ok(library);
        }
        let library = Library::open(&path).map_err(|error| error.context(path.display()))?;
        loaded.push(Box::leak(Box::new(library)));
        Ok(loaded[loaded.len() - 1])
    }

    fn open(path: &Path) -> Result<Library> {
        let api = table_of(path)?;
        // SAFETY: `GetPjrtApi` gives null, or a table that lasts. Every version of it starts like this.
        let start = unsafe { api.as_ref() }.ok_or_else(|| error!(Internal, "the plugin has no table of functions"))?;
        let (major, minor) = (start.major_version, start.minor_version);
        let fits = major == 0 && minor >= LEAST_MINOR_VERSION;
        ensure!(
            fits,
            FailedPrecondition,
            "the plugin speaks PJRT {major}.{minor}, not 0.{LEAST_MINOR_VERSION} or a later 0.x"
        );
        let library = Library { api, path: path.to_owned() };
        // SAFETY: the call has no arguments.
        unsafe { library.call(abi::PluginInitialize::default()) }?;
        Ok(library)
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Gives the argument back, with the results in it.
    ///
    /// # Safety
    /// The pointers in `args` must be valid as PJRT demands for this function.
    pub(super) unsafe fn call<C: Call>(&self, mut args: C) -> Result<C> {
        // SAFETY: the caller vouches for the arguments.
        let error = unsafe { self.function::<C, Handle>()?(&mut args) };
        if error.is_null() {
            return Ok(args);
        }
        let (mut message, mut code) =
            (abi::ErrorMessage { error, ..Default::default() }, abi::ErrorGetCode { error, ..Default::default() });
        // SAFETY: the error is ours, and its message is copied before it is destroyed.
        unsafe {
            self.function::<_, ()>()?(&mut message);
            self.function::<_, Handle>()?(&mut code);
            let cause = Error::new(
                Code::from_number(code.code),
                format!("XLA: {}", text(message.message, message.message_size)),
            );
            self.function::<_, ()>()?(&mut abi::ErrorDestroy { error, ..Default::default() });
            Err(cause)
        }
    }

    /// `R` is what the function returns.
    fn function<C: Call, R>(&self) -> Result<unsafe extern "C" fn(&mut C) -> R> {
        let offset = size_of::<abi::Api>() + C::POSITION * size_of::<Handle>();
        // SAFETY: `struct_size` says how much of the table there is, and each entry is null or a function.
        let function = unsafe {
            let is_there = offset + size_of::<Handle>() <= (*self.api).struct_size;
            is_there.then(|| self.api.byte_add(offset).cast::<Option<unsafe extern "C" fn(&mut C) -> R>>().read())
        };
        function.flatten().ok_or_else(|| error!(Unimplemented, "{} lacks {}", self.path.display(), C::NAME))
    }

    /// Waits for an event, and frees it.
    ///
    /// # Safety
    /// `event` must be null, or an event of this plugin that nothing else uses.
    pub(super) unsafe fn finish(&self, event: Handle) -> Result<()> {
        if event.is_null() {
            return Ok(());
        }
        // SAFETY: the caller has handed the event over.
        unsafe {
            let outcome = self.call(abi::EventAwait { event, ..Default::default() });
            outcome.and(self.call(abi::EventDestroy { event, ..Default::default() })).map(drop)
        }
    }

    /// # Safety
    /// `device_description` must be one of this plugin's.
    pub(super) unsafe fn describe(&self, device_description: Handle) -> Result<Core> {
        // SAFETY: the results belong to the description, and are copied at once. A value is read as its type says.
        unsafe {
            let id = self.call(abi::DeviceDescriptionId { device_description, ..Default::default() })?.id;
            let kind = self.call(abi::DeviceDescriptionKind { device_description, ..Default::default() })?;
            let all = self.call(abi::DeviceDescriptionAttributes { device_description, ..Default::default() })?;
            let named = |name: &str, r#type| {
                let mut attributes = items(all.attributes, all.num_attributes).iter();
                attributes.find(|value| value.r#type == r#type && text(value.name, value.name_size) == name)
            };
            let chip = named("coords", abi::INTEGERS).map(|list| {
                items(std::ptr::with_exposed_provenance::<i64>(list.int64_value as usize), list.value_size)
            });
            let chip = chip.unwrap_or_default().iter().map(|&coordinate| coordinate as usize).collect();
            let on_chip = named("core_on_chip", abi::INTEGER).map_or(0, |value| value.int64_value as usize);
            Ok(Core::new(id.into(), text(kind.device_kind, kind.device_kind_size), chip, on_chip))
        }
    }
}

#[cfg(feature = "plugins")]
fn table_of(path: &Path) -> Result<*const abi::Api> {
    let unusable = |cause: libloading::Error| {
        let detail = std::error::Error::source(&cause).map_or_else(|| cause.to_string(), ToString::to_string);
        error!(FailedPrecondition, "this is not a PJRT plugin that can be loaded: {detail}")
    };
    // SAFETY: a plugin is code that the user has chosen to trust, and PJRT fixes the type of this function.
    unsafe {
        let library = Box::leak(Box::new(libloading::Library::new(path).map_err(unusable)?));
        Ok(library.get::<unsafe extern "C" fn() -> *const abi::Api>("GetPjrtApi").map_err(unusable)?())
    }
}

#[cfg(not(feature = "plugins"))]
fn table_of(_: &Path) -> Result<*const abi::Api> {
    Err(error!(Unimplemented, "loading a plugin needs a build with the cargo feature \"xla\""))
}

/// # Safety
/// Unless `count` is zero, `first` must point to as many items, which last for `'a`.
pub(super) unsafe fn items<'a, T>(first: *const T, count: usize) -> &'a [T] {
    // SAFETY: the caller vouches for it.
    if count == 0 { &[] } else { unsafe { std::slice::from_raw_parts(first, count) } }
}

/// # Safety
/// As for [`items`].
pub(super) unsafe fn text(first: *const u8, length: usize) -> String {
    // SAFETY: the caller vouches for it.
    String::from_utf8_lossy(unsafe { items(first, length) }).into_owned()
}

/// It points into `code`.
pub(super) fn program(code: &str) -> abi::Program {
    const FORMAT: &str = "mlir";
    abi::Program {
        code: code.as_ptr(),
        code_size: code.len(),
        format: FORMAT.as_ptr(),
        format_size: FORMAT.len(),
        ..Default::default()
    }
}
