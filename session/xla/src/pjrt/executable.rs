//! Compiled programs.

use parking_lot::Mutex;
use tensorweir_core::hlo::Type;
use tensorweir_core::{Result, ensure};

use super::abi::{self, Handle};
use super::library::{items, program};
use super::{Buffer, Client};

/// A program that is loaded on its devices.
pub struct Executable {
    client: &'static Client,
    handle: Handle,
    replicas: usize,
    results: Vec<Type>,
}

// SAFETY: PJRT's executables may be used from any thread.
unsafe impl Send for Executable {}
// SAFETY: as for `Send`.
unsafe impl Sync for Executable {}

impl Executable {
    /// `replicas` and `results` must be those of the program.
    pub(crate) fn compile(
        client: &'static Client,
        code: &str,
        options: &[u8],
        replicas: usize,
        results: &[Type],
    ) -> Result<Self> {
        let program = program(code);
        let args = abi::ClientCompile {
            client: client.handle,
            program: &program,
            compile_options: options.as_ptr(),
            compile_options_size: options.len(),
            ..Default::default()
        };
        // SAFETY: the program and the options outlive the call.
        let handle = unsafe { client.library.call(args) }?.executable;
        Ok(Executable { client, handle, replicas, results: results.to_vec() })
    }

    /// From what [`to_bytes`](Executable::to_bytes) gave for the same plugin and machine.
    pub(crate) fn from_bytes(client: &'static Client, bytes: &[u8], replicas: usize, results: &[Type]) -> Result<Self> {
        let args = abi::ExecutableDeserializeAndLoad {
            client: client.handle,
            serialized_executable: bytes.as_ptr(),
            serialized_executable_size: bytes.len(),
            ..Default::default()
        };
        // SAFETY: the bytes outlive the call.
        let handle = unsafe { client.library.call(args) }?.loaded_executable;
        Ok(Executable { client, handle, replicas, results: results.to_vec() })
    }

    pub(crate) fn to_bytes(&self) -> Result<Vec<u8>> {
        let library = self.client.library;
        // SAFETY: the unloaded executable and its bytes are ours, and the bytes are copied before they are freed.
        unsafe {
            let unloaded = abi::LoadedExecutableGetExecutable { loaded_executable: self.handle, ..Default::default() };
            let executable = library.call(unloaded)?.executable;
            let bytes = library.call(abi::ExecutableSerialize { executable, ..Default::default() }).map(|written| {
                let bytes = items(written.serialized_bytes, written.serialized_bytes_size).to_vec();
                written.serialized_executable_deleter.inspect(|free| free(written.serialized_executable));
                bytes
            });
            library.call(abi::ExecutableDestroy { executable, ..Default::default() }).and(bytes)
        }
    }

    /// Runs to the end, with the arguments of each replica, and gives the results of each. Of the arguments that the
    /// program may take the memory of, those at the positions in `kept` stay usable.
    pub fn run(&self, args: &[Vec<&Buffer>], kept: &[i64]) -> Result<Vec<Vec<Buffer>>> {
        /// Two programs that exchange values wait for each other for ever if the devices start them in different orders.
        static REPLICATED_LAUNCH: Mutex<()> = Mutex::new(());
        let (library, num_args) = (self.client.library, args.first().map_or(0, Vec::len));
        let fits =
            |own: &Vec<&Buffer>| own.len() == num_args && own.iter().all(|arg| std::ptr::eq(arg.client, self.client));
        ensure!(
            args.len() == self.replicas && args.iter().all(fits),
            Internal,
            "the arguments do not fit the executable"
        );
        let inputs: Vec<Handle> = args.iter().flatten().map(|buffer| buffer.handle).collect();
        let input_lists: Vec<_> = (0..self.replicas).map(|replica| inputs[replica * num_args..].as_ptr()).collect();
        let mut outputs = vec![vec![Handle::default(); self.results.len()]; self.replicas];
        let output_lists: Vec<_> = outputs.iter_mut().map(|own| own.as_mut_ptr()).collect();
        let mut events = vec![Handle::default(); self.replicas];
        let options = abi::ExecuteOptions {
            non_donatable_input_indices: kept.as_ptr(),
            num_non_donatable_input_indices: kept.len(),
            ..Default::default()
        };
        let call = abi::LoadedExecutableExecute {
            executable: self.handle,
            options: &options,
            argument_lists: input_lists.as_ptr(),
            num_devices: self.replicas,
            num_args,
            output_lists: output_lists.as_ptr(),
            device_complete_events: events.as_mut_ptr(),
            ..Default::default()
        };
        let _alone = (self.replicas > 1).then(|| REPLICATED_LAUNCH.lock());
        // SAFETY: each list has an entry for each replica, and there is room for all results of the program.
        unsafe { library.call(call) }?;
        let buffers = |own: Vec<Handle>| {
            own.into_iter()
                .zip(&self.results)
                .map(|(handle, kind)| Buffer::new(self.client, handle, kind.clone()))
                .collect()
        };
        let results = outputs.into_iter().map(buffers).collect();
        // SAFETY: the events are ours.
        let outcomes: Vec<_> = events.into_iter().map(|event| unsafe { library.finish(event) }).collect();
        outcomes.into_iter().collect::<Result<()>>().map(|()| results)
    }
}

impl Drop for Executable {
    fn drop(&mut self) {
        // SAFETY: the executable is ours, and no run of it is under way.
        let _ = unsafe {
            self.client.library.call(abi::LoadedExecutableDestroy { executable: self.handle, ..Default::default() })
        };
    }
}
