//! State that outlives a run: variables, random counters and the like.

use std::any::Any;
use std::fmt;
use std::sync::Arc;

use foldhash::HashMap;
use parking_lot::Mutex;

use crate::{DeviceSpec, Result, error};

type Object = Arc<dyn Any + Send + Sync>;

/// The element of a `resource` tensor: a named object in a session. The default handle points to nothing.
#[derive(Clone, Default)]
pub struct ResourceHandle(Option<Arc<Named>>);

struct Named {
    name: String,
    object: Object,
}

impl ResourceHandle {
    /// A handle to a new object that is shared with nothing, and lives as long as the handle's clones.
    pub fn new<T: Any + Send + Sync>(name: &str, object: T) -> ResourceHandle {
        ResourceHandle(Some(Arc::new(Named { name: name.to_owned(), object: Arc::new(object) })))
    }

    /// The name under which the object is shared.
    pub fn name(&self) -> &str {
        self.0.as_ref().map_or("", |named| &named.name)
    }

    /// The object, which must be a `T`.
    #[inline]
    pub fn get<T: Any>(&self) -> Result<&T> {
        self.0.as_ref().and_then(|named| named.object.downcast_ref()).ok_or_else(|| {
            let wanted = std::any::type_name::<T>().rsplit("::").next().unwrap_or_default();
            error!(InvalidArgument, "resource {:?} is not a {wanted}", self.name())
        })
    }
}

impl PartialEq for ResourceHandle {
    fn eq(&self, other: &ResourceHandle) -> bool {
        self.0.as_ref().map(Arc::as_ptr) == other.0.as_ref().map(Arc::as_ptr)
    }
}

impl fmt::Debug for ResourceHandle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "<resource {:?}>", self.name())
    }
}

type Resources = Mutex<HashMap<(String, String), ResourceHandle>>;

/// The container of a resource that names none.
const DEFAULT_CONTAINER: &str = "localhost";

/// One device of a session and the state that lives on it.
pub struct Device {
    name: DeviceSpec,
    /// By container and name. On a server, these outlive the session.
    shared: Arc<Resources>,
    private: Resources,
    by_node: Mutex<HashMap<String, Object>>,
}

impl Device {
    /// A device with this full name and no state.
    pub fn new(name: DeviceSpec) -> Device {
        Device { name, shared: Arc::default(), private: Mutex::default(), by_node: Mutex::default() }
    }

    /// The device as another session sees it: with the same variables and the same resources that have shared names.
    pub fn for_another_session(&self) -> Device {
        Device { shared: Arc::clone(&self.shared), ..Device::new(self.name.clone()) }
    }

    /// Forgets the shared resources of some containers, or with none, those of the default one.
    pub fn reset(&self, containers: &[String]) {
        let is_reset = |container: &String| match containers {
            [] => container == DEFAULT_CONTAINER,
            _ => containers.contains(container),
        };
        let _forgotten: Vec<_> = self.shared.lock().extract_if(|(container, _), _| is_reset(container)).collect();
    }

    /// The full name.
    pub fn name(&self) -> &DeviceSpec {
        &self.name
    }

    pub(crate) fn resource<T: Any + Send + Sync>(
        &self,
        container: &str,
        name: &str,
        is_shared: bool,
        create: impl FnOnce() -> T,
    ) -> Result<ResourceHandle> {
        let container = if container.is_empty() { DEFAULT_CONTAINER } else { container };
        let mut shared = if is_shared { self.shared.lock() } else { self.private.lock() };
        let handle = shared
            .entry((container.to_owned(), name.to_owned()))
            .or_insert_with(|| ResourceHandle::new(name, create()));
        handle.get::<T>()?;
        Ok(handle.clone())
    }

    pub(crate) fn node_state<T: Any + Send + Sync>(&self, node: &str, create: impl FnOnce() -> T) -> Result<Arc<T>> {
        let object = Arc::clone(self.by_node.lock().entry(node.to_owned()).or_insert_with(|| Arc::new(create())));
        object.downcast().map_err(|_| error!(Internal, "the node already keeps state of another type"))
    }
}
