//! What `kubectl apply --kustomize` would start, with processes for pods.

use std::{collections::BTreeSet, fs, process::Command};

use serde_json::Value;
use tempfile::TempDir;
use weir_testkit::{Azurite, Gcs, Minio, Port, tool};

use super::{
    container::{Container, Swaps, assert_publishes, await_page, checkout, list, pairs, text},
    output,
};
use crate::support::{Process, SERVICES};

const TOKEN: &str = "a-token-that-only-this-test-knows";

struct Manifests(Vec<Value>);

impl Manifests {
    fn of(target: &str) -> Self {
        let (home, no_cluster) = (TempDir::new().unwrap(), Port::reserve());
        let mut kubectl = Command::new(tool("kubernetes/bin/kubectl"));
        kubectl.env_clear().env("HOME", home.path()).current_dir(checkout());
        kubectl.arg(format!("--server=http://{}", no_cluster.address()));
        // A patch that changes nothing is how kubectl prints a target as JSON, with no cluster.
        kubectl.args(["patch", "--local", "--type=merge", "--patch={}", "--output=json"]);
        let json = output(kubectl.args(["--kustomize", target]));
        Self(serde_json::Deserializer::from_str(&json).into_iter().map(Result::unwrap).collect())
    }

    fn all(&self, kind: &str) -> impl Iterator<Item = &Value> {
        self.0.iter().filter(move |object| object["kind"] == kind)
    }

    #[track_caller]
    fn named(&self, kind: &str, name: &Value) -> &Value {
        let found = self.all(kind).find(|object| object["metadata"]["name"] == *name);
        found.unwrap_or_else(|| panic!("there is no {kind} {name}"))
    }

    /// The container of a workload's pod, with the secrets that the docs have one create.
    fn container(&self, workload: &Value, swaps: &Swaps) -> Container {
        let (pod, spec) = (&workload["spec"]["template"]["spec"], spec_of(workload));
        let mut container = Container::new(&spec["image"], &spec["args"], swaps);
        for source in list(&spec["envFrom"]).filter_map(|source| source.get("configMapRef")) {
            container.env.extend(pairs(&self.named("ConfigMap", &source["name"])["data"]));
        }
        for variable in list(&spec["env"]) {
            let value = variable["value"].as_str().unwrap_or(TOKEN);
            container.env.insert(text(&variable["name"]), value.to_owned());
        }
        for mount in list(&spec["volumeMounts"]) {
            let folder = container.mount(&text(&mount["mountPath"]));
            fs::create_dir(&folder).unwrap();
            let volume = list(&pod["volumes"]).find(|volume| volume["name"] == mount["name"]);
            if volume.is_some_and(|volume| volume["secret"]["secretName"] == "weir-console") {
                fs::write(folder.join("tokens"), format!("ann viewer {TOKEN}\n")).unwrap();
            }
        }
        container
    }

    /// What the API server does not check: that the objects around a Deployment are really its own.
    fn assert_equipped(&self, deployment: &Value) {
        let (name, template) = (&deployment["metadata"]["name"], &deployment["spec"]["template"]);
        assert_eq!(template["spec"]["serviceAccountName"], *name);
        self.named("ServiceAccount", name);
        let budget = self.named("PodDisruptionBudget", name);
        assert_eq!(budget["spec"]["selector"], deployment["spec"]["selector"]);

        let (spec, env) = (spec_of(deployment), self.container(deployment, &Swaps::default()).env);
        assert!(list(&spec["volumeMounts"]).any(|mount| mount["mountPath"] == env["TMPDIR"]));
        let bytes = |size: &str| size.parse::<bytesize::ByteSize>().unwrap().as_u64();
        let limit = bytes(&text(&spec["resources"]["limits"]["memory"]));
        assert!(limit >= bytes(&env["WEIR_MEMORY"]) / 2 * 3, "{name} may run out of memory");
    }
}

fn spec_of(workload: &Value) -> &Value {
    &workload["spec"]["template"]["spec"]["containers"][0]
}

fn await_probes(workload: &Value, port: &Port) {
    for probe in ["startupProbe", "livenessProbe", "readinessProbe"] {
        await_page(port, &text(&spec_of(workload)[probe]["httpGet"]["path"]));
    }
}

/// Each stream and consumer, from where KEDA reads them.
fn consumers(monitor: &Port) -> BTreeSet<[String; 3]> {
    let page: Value = serde_json::from_str(&await_page(monitor, "/jsz?consumers=true")).unwrap();
    let of_account = |account: &Value| -> Vec<_> {
        let streams = list(&account["stream_detail"]);
        let consumers = streams.flat_map(|stream| list(&stream["consumer_detail"]));
        consumers.map(|it| [&account["name"], &it["stream_name"], &it["name"]].map(text)).collect()
    };
    list(&page["account_details"]).flat_map(of_account).collect()
}

/// `store` stands in for the pods' identity, and leads them to a bucket on loopback.
fn publishes_a_file(target: &str, mut swaps: Swaps, store: &[(&str, String)]) {
    let manifests = Manifests::of(target);
    let ports = [(); 3].map(|()| [(); 3].map(|()| Port::reserve()));
    for (node, [client, route, _]) in ports.iter().enumerate() {
        swaps = swaps.with(format!("nats-{node}.nats:4222"), client.address());
        swaps = swaps.with(format!("nats-{node}.nats:6222"), route.address());
    }
    let start = |container: Container| (Process::spawn(container.command()), container);
    let pod = |workload: &Value| {
        let mut container = manifests.container(workload, &swaps);
        container.env.extend(store.iter().map(|(name, value)| (name.to_string(), value.clone())));
        container
    };

    let nats = manifests.named("StatefulSet", &"nats".into());
    assert_eq!(nats["spec"]["replicas"], ports.len());
    let server = |(node, [client, route, monitor]): (usize, &[Port; 3])| {
        let mut server = manifests.container(nats, &swaps);
        server.swap("$(POD_NAME)", format!("nats-{node}"));
        for (number, port) in [(4222, client), (6222, route), (8222, monitor)] {
            server.swap(number, port.address().port());
        }
        start(server)
    };
    let _servers: Vec<_> = weir_testkit::whole_cluster(|| {
        (ports.iter().enumerate().map(server).collect(), ports[0][0].address())
    });
    ports.iter().for_each(|[.., monitor]| await_probes(nats, monitor));

    let setup = pod(manifests.named("Job", &"weir-setup".into()));
    output(&mut setup.command());
    let on_any_server = || ports.iter().flat_map(|[.., monitor]| consumers(monitor)).collect();
    let before_any_worker: BTreeSet<_> = on_any_server();
    for scaled in manifests.all("ScaledObject") {
        manifests.named("Deployment", &scaled["spec"]["scaleTargetRef"]["name"]);
        for trigger in list(&scaled["spec"]["triggers"]).filter(|it| it["type"] != "cron") {
            let read = ["account", "stream", "consumer"].map(|key| text(&trigger["metadata"][key]));
            assert!(before_any_worker.contains(&read), "KEDA would not find {read:?}");
            assert_eq!(scaled["metadata"]["name"], format!("weir-{}", read[2]));
        }
    }

    for service in SERVICES.iter().chain(&["console"]) {
        let deployment = manifests.named("Deployment", &format!("weir-{service}").into());
        assert_eq!(spec_of(deployment)["args"], Value::from(["serve", service]));
    }
    let pods: Vec<_> = manifests.all("Deployment").map(|it| (it, start(pod(it)))).collect();
    for (deployment, (_, container)) in &pods {
        manifests.assert_equipped(deployment);
        await_probes(deployment, &container.http);
    }
    let (_, (_, any)) = &pods[0];
    assert_publishes(&any.lake());
    assert_eq!(on_any_server(), before_any_worker, "the setup left out a consumer");
    for (_, (process, _container)) in pods {
        assert!(process.stop().success());
    }
}

#[test]
#[ignore = "needs kubectl"]
fn with_kubernetes_pods_may_reach_the_agent_that_gives_them_their_identity() {
    for (cloud, agent) in [("aws", "169.254.170.23/32"), ("gcp", "169.254.169.254/32")] {
        let manifests = Manifests::of(&format!("k8s/overlays/{cloud}"));
        let mut rules = manifests.all("NetworkPolicy").flat_map(|it| list(&it["spec"]["egress"]));
        let allows = |rule: &Value| {
            rule["to"][0]["ipBlock"]["cidr"] == agent && rule["ports"][0]["port"] == 80
        };
        assert!(rules.any(allows), "{cloud}");
    }
}

mod with_kubernetes_with_nats {
    use super::*;

    #[test]
    #[ignore = "needs kubectl, nats-server and MinIO"]
    fn with_minio_the_commands_of_the_root_publish_a_file() {
        let minio = Minio::start();
        publishes_a_file("k8s", Swaps::default().with("s3://my-lake", minio.url()), &minio.env());
    }

    #[test]
    #[ignore = "needs kubectl and nats-server"]
    fn the_commands_of_the_gcp_overlay_publish_a_file() {
        let gcs = Gcs::start();
        publishes_a_file("k8s/overlays/gcp", Swaps::default(), &gcs.env());
    }

    #[test]
    #[ignore = "needs kubectl, nats-server and Azurite"]
    fn with_azurite_the_commands_of_the_azure_overlay_publish_a_file() {
        let azurite = Azurite::start();
        let swaps = Swaps::default().with("myaccount", "test");
        publishes_a_file("k8s/overlays/azure", swaps, &azurite.env());
    }
}
