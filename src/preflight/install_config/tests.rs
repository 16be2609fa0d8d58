use super::*;
use crate::model::trust::Roots;
use crate::model::{Code, Severity};

const GCP: &str = "platform: {gcp: {region: us-central1}}\n";
const NONE: &str = "platform: {none: {}}\n";
const PROXY: &str = "proxy: {httpsProxy: 'http://p.test:3128'}\n";
const RELEASE: &str = "imageDigestSources:
- {source: quay.io/openshift-release-dev/ocp-release, mirrors: ['a.test:5000/r', b.test/r]}
- {source: quay.io/openshift-release-dev/ocp-v4.0-art-dev, mirrors: ['a.test:5000/c']}
";

fn read(text: &str) -> Result<Plan, String> {
    parse(Path::new("a.yaml"), text, PlanOptions::default()).map_err(|error| error.to_string())
}

fn step<'a>(plan: &'a Plan, name: &str) -> &'a PlannedProbe {
    plan.steps.iter().find(|step| step.need.name == name).unwrap_or_else(|| panic!("no {name}"))
}

fn hosts(plan: &Plan) -> Vec<String> {
    plan.steps.iter().map(|step| step.need.target.host.to_string()).collect()
}

fn no_proxy(plan: &Plan) -> String {
    plan.steps[0].workload.proxies.variables.last().unwrap().1.expose().into()
}

#[test]
fn no_proxy_is_the_installers_with_the_default_networks() {
    let plan = sample(&format!("{GCP}proxy: {{httpProxy: 'http://p.test:1', noProxy: own.test}}"));
    assert_eq!(
        no_proxy(&plan),
        ".cluster.local,.svc,10.0.0.0/16,10.128.0.0/14,127.0.0.1,169.254.169.254,172.30.0.0/16,\
         api-int.demo.example.test,localhost,metadata,metadata.google.internal,metadata.google.\
         internal.,own.test"
    );
    assert!(plan.notes.iter().any(|note| note.ends_with(&no_proxy(&plan))));
    assert_eq!(plan.findings, []);
    let star = sample(&format!("{GCP}proxy: {{httpProxy: 'http://p.test:1', noProxy: '*'}}"));
    assert_eq!((no_proxy(&star), star.findings), ("*".into(), vec![]));
}

#[test]
fn each_platform_adds_its_own_entries() {
    for (more, has, lacks) in [
        ("platform: {aws: {region: us-east-1}}", ".ec2.internal", "compute"),
        ("platform: {aws: {region: eu-west-2}}", ".eu-west-2.compute.internal", ".ec2"),
        ("platform: {azure: {}}", "169.254.169.254", "168.63"),
        ("platform: {azure: {cloudName: AzureUSGovernmentCloud}}", "168.63.129.16", "metadata"),
        (
            "platform: {vsphere: {}}\nnetworking: {machineCIDR: 192.168.0.0/24}",
            "192.168.0.0/24",
            "169.",
        ),
        ("platform: {none: {}}\nnetworking: {machineCIDR: 0.0.0.0/0}", ".svc", "0.0.0.0/0"),
        (
            "platform: {none: {}}\nnetworking: {serviceNetwork: ['fd02::/112']}",
            "fd02::/112",
            "172.",
        ),
    ] {
        let list = no_proxy(&sample(&format!("{PROXY}{more}")));
        assert!(list.contains(has) && !list.contains(lacks), "{more}: {list}");
    }
}

#[test]
fn what_the_installer_refuses_is_found_with_its_line() {
    let listing = |list: &str| format!("proxy:\n  noProxy: {list}\n  httpProxy: http://p.test:1");
    for (more, problem) in [
        ("proxy:\n  httpProxy: https://p.test:1".into(), "does not start with http://"),
        ("proxy:\n  httpsProxy: p.test:1".into(), "does not start with http:// or https://"),
        ("proxy:\n  httpsProxy: http://u:hun/ter@p.test:1".into(), "not percent-encoded"),
        ("proxy:\n  httpsProxy: http://10.129.0.1:1".into(), "inside clusterNetwork 10.128.0.0/14"),
        ("proxy:\n  httpsProxy: http://172.30.0.1:1".into(), "inside serviceNetwork"),
        ("\nproxy: {noProxy: a.test}".into(), "neither httpProxy nor httpsProxy"),
        (listing("a.test, b.test"), "has a space"),
        (listing("'*.a.test'"), "wildcards"),
        (listing("a.test,*"), "wildcards"),
        (listing("a.test:443"), "ports"),
        (listing("A.test"), "upper-case"),
        (listing("a.test,"), "an empty entry"),
        (listing("http://u:hunter@a.test"), "credentials"),
        (listing("[a.test, b.test]"), "not a single value"),
        ("networking:\n  machineNetwork: [{cidr: 10.0.0.0}]".into(), "is not a CIDR range"),
        ("\nadditionalTrustBundlePolicy: always".into(), "neither Always nor Proxyonly"),
        (
            "imageDigestSources:\n- {source: a.test, mirrors: ['https://m.test']}".into(),
            "repository",
        ),
    ] {
        let findings = sample(&format!("{more}\n{NONE}")).findings;
        let [finding] = &findings[..] else { panic!("{more}: {findings:?}") };
        assert_eq!((finding.code, finding.severity), (Code::InstallInvalid, Severity::Fail));
        assert!(finding.summary.contains(problem), "{more}: {}", finding.summary);
        assert!(finding.evidence[0].starts_with("install-config.yaml, line 5: "), "{finding:?}");
        assert!(!format!("{finding:?}").contains("hun"), "{finding:?}");
    }
    let corrected = sample(&format!("{NONE}{}", listing("'*.A.test, b.test:80;10.*'"))).findings;
    assert!(
        corrected[0].fix_text().ends_with("\n  noProxy: .a.test,b.test,10.0.0.0/8"),
        "{corrected:?}"
    );
}

#[test]
fn what_the_installer_accepts_has_no_finding() {
    for more in [
        "platform: {none: {}}\nproxy: {httpsProxy: 'https://u:p%40@10.0.0.5:3130/'}",
        "platform: {none: {}}\nproxy: {httpProxy: 'http://p.test', noProxy: \
         '.a.test.,::1,10.0.0.0/8'}",
        "platform: {none: {}}\nproxy:\nfuture: {1: [null, 1.5, 99999999999999999999999, {a: ~}]}",
        "platform: {ibmcloud: {region: us-south}}",
        "platform: {gcp: {}}",
    ] {
        assert_eq!(sample(more).findings, [], "{more}");
    }
}

#[test]
fn keys_count_in_any_letter_case_as_they_do_for_the_installer() {
    let plan =
        sample("Platform: {GCP: {}}\nproxy: {HTTPSProxy: 'http://p.test:1', noproxy: own.test}");
    assert!(no_proxy(&plan).ends_with("metadata.google.internal.,own.test"));
}

#[test]
fn pods_get_the_bundle_only_with_a_proxy_or_the_policy() {
    let has_bundle = |step: &PlannedProbe| {
        matches!(step.workload.trust.roots, Roots::Inline { pem: Some(_), with_public: true, .. })
    };
    for (more, in_pods) in
        [("", false), (PROXY, true), ("additionalTrustBundlePolicy: Always", true)]
    {
        let plan = sample(&format!("{GCP}additionalTrustBundle: pem\n{more}"));
        assert!(has_bundle(step(&plan, "quay")));
        assert_eq!(has_bundle(step(&plan, "gcp-compute")), in_pods, "{more}");
    }
}

#[test]
fn manual_credentials_need_no_grpc_and_fips_reaches_each_probe() {
    assert!(!step(&sample(GCP), "gcp-iam-grpc").need.optional);
    let plan = sample(&format!("{GCP}credentialsMode: Manual\nfips: true"));
    assert!(step(&plan, "gcp-iam-grpc").need.optional && !step(&plan, "gcp-compute").need.optional);
    assert!(plan.steps.iter().all(|step| step.workload.fips));
}

#[test]
fn a_mirrored_release_replaces_quay_and_needs_nothing_else_of_red_hat() {
    for key in ["imageDigestSources", "imageContentSources"] {
        let plan = sample(&format!("{NONE}{}", RELEASE.replace("imageDigestSources", key)));
        assert!(hosts(&plan).iter().all(|host| !host.contains("quay")));
        let required =
            plan.steps.iter().filter(|step| !step.need.optional && step.extent == Extent::Probe);
        let required: Vec<_> = required.map(|step| step.need.target.to_string()).collect();
        assert_eq!(required, ["https://a.test:5000/v2/", "https://b.test/v2/"]);
        assert_eq!(plan.alternatives[0], ["mirror-a.test:5000", "mirror-b.test"]);
    }
}

#[test]
fn a_mirror_of_something_else_replaces_only_that() {
    let plan = sample(&format!(
        "{NONE}imageDigestSources:\n- {{source: quay.io/ours, mirrors: [a.test/ours]}}\n- \
         {{source: registry.redhat.io, mirrors: [b.test]}}"
    ));
    let optional = ["quay", "mirror-a.test", "mirror-b.test"].map(|n| step(&plan, n).need.optional);
    assert_eq!(optional, [false, true, false]);
    assert!(!hosts(&plan).contains(&"registry.redhat.io".into()));
}

#[test]
fn an_endpoint_takes_the_place_of_its_service() {
    let aws = sample(
        "platform:\n  aws:\n    region: us-east-2\n    serviceEndpoints:\n\
         \x20   - {name: sts, url: 'https://sts.vpce.test:8443'}\n\
         \x20   - {name: kms, url: kms.vpce.test}",
    );
    let sts: Vec<_> = hosts(&aws).into_iter().filter(|host| host.starts_with("sts.")).collect();
    assert_eq!(sts, ["sts.vpce.test"]);
    assert_eq!(step(&aws, "aws-kms-endpoint").need.target.to_string(), "https://kms.vpce.test/");

    let listed =
        sample("platform: {gcp: {serviceEndpoints: [{name: IAM, url: 'https://iam.test'}]}}");
    assert!(
        step(&listed, "gcp-iam-grpc")
            .need
            .target
            .to_string()
            .starts_with("grpc://iam.test/google.")
    );
    let gov = sample(
        "platform: {aws: {region: us-gov-east-1, serviceEndpoints: [{name: tagging, url: \
         t.test}]}}",
    );
    let tagging =
        ["aws-tagging", "aws-tagging-global"].map(|name| step(&gov, name).need.target.host.bare());
    assert_eq!(tagging, ["t.test", "tagging.us-gov-west-1.amazonaws.com"]);
}

#[test]
fn only_the_installer_calls_a_private_endpoint_by_its_own_names() {
    for (more, by_installer) in
        [("", false), ("clusterUseOnly: true", false), ("clusterUseOnly: false", true)]
    {
        let plan = sample(&format!("platform: {{gcp: {{endpoint: {{name: psc, {more}}}}}}}"));
        assert_eq!(step(&plan, "gcp-iam-grpc").need.target.host.bare(), "iam.googleapis.com");
        assert_eq!(hosts(&plan).contains(&"compute-psc.p.googleapis.com".into()), by_installer);
    }
}

#[test]
fn quay_is_needed_unless_both_repositories_of_one_release_are_mirrored() {
    for (sources, is_needed) in [
        ("openshift-release-dev/ocp-release", true),
        ("openshift-release-dev/ocp-v4.0-art-dev", true),
        ("openshift-release-dev/ocp-release okd/scos-content", true),
        ("openshift", true),
        ("openshift-release-dev", false),
        ("openshift-release-dev/ocp-release-nightly openshift-release-dev/ocp-v5.0-art-dev", false),
        ("okd/scos-release okd/scos-content", false),
        ("openshift/okd openshift/okd-content", false),
    ] {
        let item = |source| format!("\n- {{source: quay.io/{source}, mirrors: [m.test]}}");
        let items: String = sources.split(' ').map(item).collect();
        let plan = sample(&format!("{NONE}imageDigestSources:{items}"));
        let quay = plan.steps.iter().find(|step| step.need.name == "quay");
        assert_eq!(quay.map(|step| step.need.optional), is_needed.then_some(false), "{sources}");
    }
}

#[test]
fn the_release_is_pulled_from_its_nearest_mirrors_and_only_that_pull_has_the_secret() {
    let pulls = |more: &str| {
        let image = release_image::parse("quay.io/openshift-release-dev/ocp-release:1").ok();
        let options = PlanOptions { release_image: image, ..PlanOptions::default() };
        let text = format!("{NONE}pullSecret: '{{}}'\n{more}");
        let steps = parse(Path::new("a.yaml"), &text, options).unwrap().steps.into_iter();
        let with_secret = steps.filter(|step| step.workload.pull.secret.is_some());
        with_secret.map(|step| step.need.target.to_string()).collect::<Vec<_>>()
    };
    assert_eq!(pulls(""), ["image://quay.io/openshift-release-dev/ocp-release:1"]);
    let wider = format!("{RELEASE}- {{source: quay.io, mirrors: [c.test]}}");
    assert_eq!(pulls(&wider), ["image://a.test:5000/r:1", "image://b.test/r:1"]);
    let whole =
        "imageDigestSources: [{source: quay.io/openshift-release-dev, mirrors: [c.test/x]}]";
    assert_eq!(pulls(whole), ["image://c.test/x/ocp-release:1"]);
    assert_eq!(pulls(&whole.replace("-release-dev", "")), pulls(""));
}

#[test]
fn each_platforms_own_api_is_planned() {
    for (platform, target) in [
        ("vsphere: {vcenters: [{server: vc.test}, {server: vc.test}]}", "tcp://vc.test:443"),
        ("vsphere: {vCenter: old.test}", "tcp://old.test:443"),
        (
            "nutanix: {prismCentral: {endpoint: {address: pc.test, port: 9440}}}",
            "https://pc.test:9440/",
        ),
        ("ibmcloud: {region: eu-de}", "https://eu-de.iaas.cloud.ibm.com/"),
        ("powervs: {zone: dal10}", "https://dal.power-iaas.cloud.ibm.com/"),
        ("powervs: {zone: eu-de-1, vpcRegion: eu-gb}", "https://eu-gb.iaas.cloud.ibm.com/"),
        ("powervs: {region: mad}", "https://s3.eu-de.cloud-object-storage.appdomain.cloud/"),
    ] {
        let plan = sample(&format!("platform: {{{platform}}}"));
        let planned =
            plan.steps.iter().filter(|step| step.need.target.to_string().starts_with(target));
        assert_eq!((planned.count(), &plan.findings[..]), (1, &[][..]), "{platform}");
    }
    let private = sample("platform: {ibmcloud: {region: eu-de}}\npublish: Internal");
    assert_eq!(
        ["ibm-cis", "ibm-dns-services"].map(|name| step(&private, name).waived),
        [true, false]
    );
}

#[test]
fn a_misspelt_or_misplaced_key_is_named_with_its_fix() {
    for (more, path, fix) in [
        (
            "proxy: {httpProxy: 'http://p.test', no_proxy: a}",
            "proxy.no_proxy",
            "Rename it to noProxy.",
        ),
        ("proxy: {httpProxy: 'http://p.test', user: a}", "proxy.user", "The keys here are"),
        ("proxy: {httpProxy: 'http://p.test', 'a:hunter': b}", "proxy.a", "The keys here are"),
        ("additionalTrustedBundle: a", "additionalTrustedBundle", "to additionalTrustBundle."),
        ("https_proxy: a", "https_proxy", "httpsProxy, and move it under proxy."),
        ("compute: [{fips: true}]", "compute[0].fips", "Move it to the top level"),
        (
            "imageDigestSources: [{source: a, mirror: [b]}]",
            "imageDigestSources[0].mirror",
            "mirrors",
        ),
        ("imageDigestMirrors: []", "imageDigestMirrors", "Rename it to imageDigestSources."),
    ] {
        let findings = sample(&format!("{more}\n{NONE}")).findings;
        let [finding] = &findings[..] else { panic!("{more}: {findings:?}") };
        assert_eq!(finding.code, Code::InstallUnknownKey);
        assert_eq!(finding.evidence, [format!("install-config.yaml, line 4: {path}")]);
        assert!(finding.fix_text().contains(fix), "{finding:?}");
    }
    let plan =
        sample("platform: {proxy: {noProxy: a}, aws: {region: us-east-2, userTags: {proxy: a}}}");
    assert_eq!(plan.findings.len(), 1);
    assert!(
        plan.findings[0].summary.contains("platform.proxy,")
            && hosts(&plan).contains(&"iam.amazonaws.com".into())
    );
}

#[test]
fn an_endpoint_that_the_installer_refuses_fails() {
    const AWS: &str = "aws: {region: us-east-2, serviceEndpoints";
    const IBM: &str = "ibmcloud: {region: eu-de, serviceEndpoints";
    for (start, rest, problem) in [
        (AWS, "[{name: ec2, url: 'http://a.test'}]", Some("is not https://")),
        (AWS, "[{name: ec2, url: a.test/v1}]", Some("has a path")),
        (AWS, "[{name: s3, url: a.test}, {name: s3, url: b.test}]", Some("repeats a service")),
        (IBM, "[{name: VPC, url: a.test/api/v1/}]", None),
        (IBM, "[{name: VPC, url: a.test/vpc}]", Some("has a path")),
        ("azure: {armEndpoint", "a.test", Some("only for Azure Stack Hub")),
        ("vsphere: {vcenters", "[{server: 'https://a.test'}]", Some("is not a host name")),
    ] {
        let findings = sample(&format!("platform: {{{start}: {rest}}}}}")).findings;
        assert_eq!(findings.len(), usize::from(problem.is_some()), "{rest}: {findings:?}");
        assert!(problem.is_none_or(|it| findings[0].summary.contains(it)), "{findings:?}");
    }
}

#[test]
fn a_sovereign_cloud_has_its_own_hosts_or_is_not_covered() {
    for (platform, host) in [
        ("aws: {region: us-gov-west-1}", Some("iam.us-gov.amazonaws.com")),
        ("aws: {region: cn-north-1}", Some("sts.cn-north-1.amazonaws.com.cn")),
        ("azure: {cloudName: AzureUSGovernmentCloud}", Some("login.microsoftonline.us")),
        ("aws: {region: us-iso-east-1}", None),
        ("aws: {region: eusc-de-east-1}", None),
        ("azure: {cloudName: AzureStackCloud}", None),
        ("gcp: {region: u-germany-northeast1}", None),
    ] {
        let plan = sample(&format!("platform: {{{platform}}}"));
        let codes: Vec<_> = plan.findings.iter().map(|finding| finding.code).collect();
        assert_eq!(codes, Vec::from_iter(host.is_none().then_some(Code::InstallNotCovered)));
        let has = |host: &str| hosts(&plan).iter().any(|planned| planned == host);
        assert!(host.is_none_or(has), "{platform}");
        assert!(
            !["iam.amazonaws.com", "management.azure.com", "iam.googleapis.com"]
                .map(has)
                .contains(&true)
        );
    }
}

#[test]
fn inside_the_configmap_lines_are_still_the_files() {
    let map = "kind: ConfigMap\ndata:\n  install-config: |\n    baseDomain: example.test\n\x20   \
               metadata: {name: demo}\n    platform: {none: {}}\n    proxy:\n      httpProxy: \
               p.test\n";
    assert_eq!(read(map).unwrap().findings[0].evidence, ["a.yaml, line 8: proxy.httpProxy"]);
    assert!(read(&map.replace("p.test", "a: [")).err().unwrap().starts_with("a.yaml, line 8"));
    let json =
        r#"{"items": [{"data": {"install-config": "baseDomain: a.test\nplatform: {none: {}}"}}]}"#;
    let evidence = &read(json).unwrap().findings[0].evidence;
    assert_eq!(evidence, &["a.yaml (in data.install-config), line 1: metadata.name"]);
}

#[test]
fn another_kind_of_file_is_refused() {
    for text in
        ["", "kind: ConfigMap\ndata: {a: b}", "- a", "words", "data: {install-config: words}"]
    {
        let error = read(text).err().unwrap();
        assert!(
            error.starts_with("a.yaml") && error.contains("expected an install-config"),
            "{error}"
        );
    }
}

#[test]
fn input_past_a_limit_is_refused() {
    let long = format!("{NONE}proxy: {{noProxy: '{}'}}", "a.test,".repeat(20_000));
    assert!(read(&long).err().unwrap().contains("line 2: proxy.noProxy is longer"));
    let mirrors: Vec<_> = (0..=1_000).map(|n| format!("m{n}.test")).collect();
    let text =
        format!("{NONE}imageDigestSources: [{{source: a, mirrors: [{}]}}]", mirrors.join(","));
    assert!(read(&text).err().unwrap().contains("more than 1000"));
}

proptest::proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn the_list_that_a_fix_offers_is_accepted(list in "[aB1.*:/ ;,-]{1,16}") {
        let with = |list: &str| {
            let proxy = format!("proxy: {{httpProxy: 'http://p.test', noProxy: '{list}'}}");
            sample(&format!("{NONE}{proxy}")).findings
        };
        for finding in with(&list) {
            if let Some((_, offered)) = finding.fix_text().split_once("\n  noProxy: ") {
                assert_eq!(with(offered), []);
            }
        }
    }
}
