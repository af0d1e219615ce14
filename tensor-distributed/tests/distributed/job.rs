//! Runs the current test again as the ranks of a job.

use indicial_distributed::World;
use std::{
    env,
    ffi::{OsStr, OsString},
    fs,
    path::{Path, PathBuf},
    process::Command,
    thread,
};

/// Set in the ranks, to what the parent expects of them.
const ROLE: &str = "INDICIAL_TEST_ROLE";
const FOLDER: &str = "INDICIAL_TEST_FOLDER";
const LIMIT_SECONDS: &str = "300";

/// Runs its arguments with a log of the emulator's for this rank.
const WITH_OWN_LOG: &str =
    r#"EMULATOR_LOG=$INDICIAL_TEST_FOLDER/log-$OMPI_COMM_WORLD_RANK exec "$0" "$@""#;

/// Shared memory and loopback only, with ranks that give way while they wait.
const SETTINGS: [(&str, &str); 11] = [
    ("OMPI_MCA_pml", "ob1"),
    ("OMPI_MCA_btl", "self,vader"),
    ("OMPI_MCA_osc", "sm"),
    ("OMPI_MCA_oob_tcp_if_include", "lo"),
    ("OMPI_MCA_plm", "isolated"),
    ("OMPI_MCA_btl_vader_single_copy_mechanism", "none"),
    ("OMPI_MCA_mpi_yield_when_idle", "1"),
    ("HWLOC_COMPONENTS", "-gl"),
    ("OMPI_ALLOW_RUN_AS_ROOT", "1"),
    ("OMPI_ALLOW_RUN_AS_ROOT_CONFIRM", "1"),
    ("RAYON_NUM_THREADS", "1"),
];

/// What a rank is given.
pub struct Rank {
    pub world: World,
    pub role: String,
    /// The ranks and the parent share it.
    pub folder: PathBuf,
}

/// In the parent, calls `parent`. In a rank, calls `rank`.
pub fn split(parent: impl FnOnce(&Launcher), rank: impl FnOnce(Rank)) {
    split_before_init(parent, |role, folder| {
        let world = World::init().unwrap();
        let receipt = folder.join(format!("finished-{}", world.rank()));
        rank(Rank {
            world,
            role,
            folder,
        });
        fs::write(receipt, "").unwrap();
    });
}

pub fn split_before_init(parent: impl FnOnce(&Launcher), child: impl FnOnce(String, PathBuf)) {
    match env::var(ROLE) {
        Ok(role) => child(role, env::var_os(FOLDER).unwrap().into()),
        Err(_) => {
            let folder = tempfile::tempdir().unwrap();
            parent(&Launcher {
                folder: folder.path().into(),
                variables: Vec::new(),
            });
        }
    }
}

/// Runs `test` in jobs of these sizes, which must succeed.
pub fn on_ranks(sizes: &[usize], test: impl FnOnce(&World)) {
    split(
        |launcher| sizes.iter().for_each(|&size| launcher.succeed(size, "")),
        |rank| test(&rank.world),
    );
}

#[derive(Clone)]
pub struct Launcher {
    folder: PathBuf,
    variables: Vec<(&'static str, OsString)>,
}

impl Launcher {
    pub fn folder(&self) -> &Path {
        &self.folder
    }

    pub fn with(&self, variable: &'static str, value: impl AsRef<OsStr>) -> Self {
        let mut launcher = self.clone();
        launcher.variables.push((variable, value.as_ref().into()));
        launcher
    }

    /// Every rank must reach the end of the test.
    pub fn succeed(&self, ranks: usize, role: &str) {
        let (is_success, output) = self.run(Some(ranks), role);
        assert!(is_success, "{ranks} ranks as `{role}`:\n{output}");
        for rank in 0..ranks {
            let receipt = self.folder.join(format!("finished-{rank}"));
            assert!(
                fs::remove_file(receipt).is_ok(),
                "rank {rank} did not finish:\n{output}"
            );
        }
    }

    /// The job must fail, and in time. Returns what it printed.
    pub fn fail(&self, ranks: usize, role: &str) -> String {
        let (is_success, output) = self.run(Some(ranks), role);
        assert!(
            !is_success,
            "{ranks} ranks as `{role}` succeeded:\n{output}"
        );
        output
    }

    /// Without a number of ranks, there is no `mpirun`.
    pub fn run(&self, ranks: Option<usize>, role: &str) -> (bool, String) {
        let mut command = Command::new("timeout");
        command.args(["--kill-after=10", LIMIT_SECONDS]);
        if let Some(ranks) = ranks {
            command.args([
                "mpirun",
                "--oversubscribe",
                "--bind-to",
                "none",
                "-n",
                &ranks.to_string(),
            ]);
        }
        let output = command
            .args(["sh", "-c", WITH_OWN_LOG])
            .arg(env::current_exe().unwrap())
            .args(["--include-ignored", "--nocapture", "--exact"])
            .arg(thread::current().name().unwrap())
            .envs(SETTINGS)
            // Jobs that start at once would race to make one session folder.
            .env("TMPDIR", &self.folder)
            .env(ROLE, role)
            .env(FOLDER, &self.folder)
            .envs(self.variables.iter().cloned())
            .output()
            .unwrap();
        let text = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
        assert_ne!(output.status.code(), Some(124), "the job hung:\n{text}");
        (output.status.success(), text)
    }
}

#[track_caller]
pub fn assert_mentions(text: &str, part: &str) {
    assert!(text.contains(part), "expected `{part}` in:\n{text}");
}

/// The message of a call that must fail.
#[track_caller]
pub fn message<T>(outcome: indicial::Result<T>) -> String {
    outcome.err().expect("the call must fail").to_string()
}
