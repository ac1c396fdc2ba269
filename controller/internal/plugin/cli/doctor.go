package cli

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"
	"k8s.io/client-go/discovery"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"bootlace/controller/internal/plugin/doctor"
	"bootlace/controller/internal/plugin/view"
)

func newDoctorCommand(e *env) *cobra.Command {
	var allowEmpty, notify bool
	command := &cobra.Command{
		Use:   "doctor",
		Short: "Check the installation, and say how to fix each finding",
		Long: `Check the installation, and say how to fix each finding. Nothing is changed.

  CRDs            They have every field that this plugin knows.
  Controller      There is one, it runs, and a replica leads. It warns if its
                  version is not this plugin's.
  Roles           The controller can read Secrets and run hooks in the namespaces
                  that its flags list, and in no other.
  Pod Security    The API server takes the daemon's pod in a dry run. This needs
                  no pool.
  Secrets         Each that a pool or the chart names is allowed, exists and can
                  be read by the controller, and each pull secret parses.
  Hooks           Each CronJob that a pool names is allowed, exists and can run.
  Notifications   Their Secret parses. With --notify, each receiver takes a test.
  Nodes           No node of a pool with an image is down or cordoned, without a
                  slot or a hold. No control-plane node is down, held or not, if
                  a pool updates another.
  Daemons         Each node of a pool has a daemon that is ready and has reported.
                  Each that has left its pool has been cleaned.
  bootc           Each node of a pool with an image can lock a staged one.
  Hosts           SELinux keeps no command from starting, and each bootc can read
                  its pull secret. It lists the hosts by their versions.
  Other updaters  bootc-operator is not installed. kured, the Plans of
                  system-upgrade-controller and OpenShift's machine-config-daemon
                  share no node with Bootlace. They are known by the names of
                  their workloads or images.
  Selectors       It warns of one that is empty, or that a kubelet can meet by
                  labelling its own Node.
  Pools           None is degraded or stalled, as by a password that a registry
                  refuses, and each selects some node. This is wait's verdict.

It lists Deployments, DaemonSets, pods and RoleBindings in all namespaces, and
Nodes, pools and BootcNodes; gets the CRDs, the lease, the ledger, namespaces,
and those Secrets and CronJobs; and creates SubjectAccessReviews and, in a dry
run, a pod.
A check that you lack the permission for says so.

It exits 0 if every check passed, and 1 if one failed or could not be made.`,
		Args: cobra.NoArgs,
		RunE: e.connected(func(ctx context.Context, api client.Client, _ []string) error {
			return e.doctor(ctx, api, allowEmpty, notify)
		}),
	}
	addAllowEmpty(command, &allowEmpty)
	command.Flags().BoolVar(&notify, "notify", false, "Have the controller send a test to each receiver of notifications. This annotates their Secret")
	return e.withOutputFlag(command)
}

func (e *env) doctor(ctx context.Context, api client.Client, allowEmpty, notify bool) error {
	config, err := e.kube.ToRESTConfig()
	if err != nil {
		return err
	}
	server, err := discovery.NewDiscoveryClientForConfig(config)
	if err != nil {
		return err
	}
	// Without a cluster, every check would give the same error.
	if err := server.RESTClient().Get().AbsPath("/api").Do(ctx).Error(); err != nil {
		return fmt.Errorf("reaching the cluster: %w", err)
	}

	facts := doctor.Gather(ctx, api, server.RESTClient(), e.now())
	if facts.AllowEmpty = allowEmpty; notify {
		facts.TestNotifications(ctx, api)
	}
	report := doctor.Diagnose(facts)
	err = e.print(report, doctorText(report, e.style()))
	if err == nil && report.Count(doctor.Passed) < len(report.Checks) {
		return errReported
	}
	return err
}

func doctorText(report doctor.Report, style view.Style) string {
	const indent = "      "
	page := prose{style: style}
	for _, check := range report.Checks {
		switch check.Result {
		case doctor.Passed:
			page.hang(view.Green, "ok    ", check.Name+": "+check.Summary)
		case doctor.Failed:
			page.hang(view.Red, "FAIL  ", check.Name)
		case doctor.Unchecked:
			page.hang(view.Yellow, "?     ", check.Name)
		}
		for _, finding := range check.Findings {
			page.hang("", indent+"- ", finding.Problem)
			page.hang(view.Bold, indent+"  Fix: ", finding.Remedy)
			page.command(indent+"  ", finding.Command)
		}
		for _, warning := range check.Warnings {
			page.hang(view.Yellow, indent+"- Warning: ", warning.Problem)
			page.hang(view.Bold, indent+"  Fix: ", warning.Remedy)
		}
		for _, line := range check.HostLines() {
			page.hang("", indent, line)
		}
		for _, gap := range check.Gaps {
			page.hang("", indent+"- ", "not checked: "+gap)
		}
	}
	fmt.Fprintf(&page, "\n%d passed, %d failed, %d not checked\n",
		report.Count(doctor.Passed), report.Count(doctor.Failed), report.Count(doctor.Unchecked))
	return page.String()
}
