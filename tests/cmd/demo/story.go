package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"bootlace/controller/api/v1alpha1"
	"bootlace/hack/chart"
	"bootlace/tests/framework/invariants"
	"bootlace/tests/framework/sandbox"
)

const (
	poolName     = "workers"
	pollInterval = 100 * time.Millisecond
	timeout      = 3 * time.Minute

	// shortGate ends the pool's manifest.
	shortGate = `  rollout:
    healthGate: {readySeconds: 2, timeoutSeconds: 10}   # for the demo; the defaults are 30 and 600
`
)

// story is the demo's steps. All that they show is read from the cluster.
type story struct {
	*screen
	cluster *sandbox.Showcase
	values  chart.Values
	watcher *invariants.Watcher
	// plugin is the path of kubectl-bootlace, and midway what it showed during the rollout.
	plugin, midway string
}

func (s *story) tell(ctx context.Context) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	for _, step := range []func(context.Context) error{s.runDriver, s.install, s.applyPool, s.allowNamespace, s.followRollout, s.sumUp, s.pushBadImage} {
		if err := step(ctx); err != nil {
			return err
		}
	}
	return nil
}

func (s *story) install(ctx context.Context) (err error) {
	s.say("\nThree nodes run OS 1.0, a storage driver, and a web service of three pods, of which two must stay up.")
	s.say("OS 2.0 is in a registry behind a password and a private CA.")

	s.heading("Install Bootlace")
	s.command(helm("install", "--set trustedCA.configMap="+sandbox.RegistryCA))
	s.values.TrustedCA.ConfigMap = sandbox.RegistryCA
	if err := s.cluster.Install(ctx, s.values); err != nil {
		return err
	}
	hosts := map[string]invariants.Host{}
	for _, node := range s.cluster.Nodes() {
		hosts[node.Name] = node.Host
	}
	s.watcher, err = invariants.Watch(ctx, s.cluster.Config, hosts, invariants.Rules{MaxUnavailable: 1})
	return err
}

func (s *story) applyPool(ctx context.Context) error {
	s.heading("Write a pool, whose pull secret is in a namespace that Bootlace may not read")
	s.command("kubectl apply -f - <<EOF")
	manifest := s.cluster.PoolManifest() + shortGate
	s.say("%sEOF", manifest)
	if err := os.WriteFile(s.cluster.PoolFile, []byte(manifest), 0o644); err != nil {
		return err
	}
	if output, err := s.cluster.Kubectl(ctx, "apply", "-f", s.cluster.PoolFile); err != nil {
		return fmt.Errorf("kubectl apply: %w: %s", err, output)
	}
	if err := s.awaitCondition(ctx, v1alpha1.ConditionDegraded, v1alpha1.ReasonSecretError, nil); err != nil {
		return err
	}
	s.say("")
	_, err := s.status(ctx)
	return err
}

func (s *story) allowNamespace(ctx context.Context) error {
	s.heading("Allow that namespace")
	s.command(helm("upgrade", "--reuse-values --set 'pullSecretNamespaces={"+sandbox.TeamNamespace+"}'"))
	s.values.PullSecretNamespaces = []string{sandbox.TeamNamespace}
	return s.cluster.Upgrade(ctx, s.values)
}

func (s *story) followRollout(ctx context.Context) error {
	s.heading("Watch: all nodes download while in service, then drain and reboot one at a time")
	return s.follow(ctx, v1alpha1.ConditionUpToDate, v1alpha1.ReasonAllUpdated, func(now row) (err error) {
		if s.midway == "" && now.nodes[1] == rebooting {
			s.say("")
			s.midway, err = s.status(ctx)
			s.tableHead()
		}
		return err
	})
}

const tableLayout = "%4s  %-22s%-22s%-22s%s"

func (s *story) tableHead() {
	s.say("%s", s.styled(bold, fmt.Sprintf(tableLayout, "TIME", "NODE1", "NODE2", "NODE3", "WEB PODS UP")))
}

// follow prints a row for each change until a condition has a reason, and calls meanwhile after each look.
func (s *story) follow(ctx context.Context, kind, reason string, meanwhile func(row) error) error {
	s.tableHead()
	began := time.Now()
	var shown row
	return s.awaitCondition(ctx, kind, reason, func(ctx context.Context) error {
		now, err := s.readRow(ctx)
		if err == nil && now.nodes != shown.nodes {
			s.say(tableLayout, time.Since(began).Round(time.Second), now.nodes[0], now.nodes[1], now.nodes[2], now.web)
			shown = now
		}
		return errors.Join(err, meanwhile(now))
	})
}

func (s *story) sumUp(ctx context.Context) error {
	s.heading("The result")
	if _, err := s.status(ctx); err != nil {
		return err
	}
	if err := s.watcher.Verify(ctx); err != nil {
		return fmt.Errorf("the rollout broke a promise: %w", err)
	}
	for _, node := range s.cluster.Nodes() {
		boots, err := node.Host.Journal()
		if err != nil {
			return err
		}
		if len(boots) != 2 {
			return fmt.Errorf("%s rebooted %d times", node.Name, len(boots)-1)
		}
	}
	s.say("A watcher of the API and the hosts saw one reboot for each node, never two nodes out at once,\nand no broken disruption budget.")
	return nil
}

// helm returns the command line for what the sandbox does through Helm's library.
func helm(verb, flags string) string {
	return fmt.Sprintf("helm %s %s %s -n %s \\\n    %s", verb, sandbox.Release.Name, chart.SourceDir, sandbox.Namespace, flags)
}

func (s *story) kubectl(ctx context.Context, args ...string) error {
	shown := []string{"kubectl"}
	for _, arg := range args {
		if strings.Contains(arg, " ") {
			arg = "\\\n    '" + arg + "'"
		}
		shown = append(shown, arg)
	}
	s.command(strings.Join(shown, " "))
	output, err := s.cluster.Kubectl(ctx, args...)
	if err != nil {
		return fmt.Errorf("kubectl: %w: %s", err, output)
	}
	s.say("%s", output)
	return nil
}

// awaitCondition waits until a condition of the pool has a reason. It calls
// meanwhile, if that is given, after each look.
func (s *story) awaitCondition(ctx context.Context, kind, reason string, meanwhile func(context.Context) error) error {
	var last metav1.Condition
	err := wait.PollUntilContextTimeout(ctx, pollInterval, timeout, true, func(ctx context.Context) (bool, error) {
		var pool v1alpha1.BootcNodePool
		err := s.cluster.Client.Get(ctx, client.ObjectKey{Name: poolName}, &pool)
		if condition := meta.FindStatusCondition(pool.Status.Conditions, kind); condition != nil {
			last = *condition
		}
		if err == nil && meanwhile != nil {
			err = meanwhile(ctx)
		}
		return last.Reason == reason, err
	})
	if err != nil {
		return fmt.Errorf("waiting for %s, the pool says %s: %s: %w", reason, last.Reason, last.Message, err)
	}
	return nil
}
