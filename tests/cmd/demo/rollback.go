package main

import (
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"bootlace/controller/api/v1alpha1"
	"bootlace/tests/framework/fixtures/osimage"
)

const (
	badVersion = "3.0"
	// badUptime is how long a kubelet stays Ready on that version once it is in service.
	badUptime = 2 * time.Second
)

func (s *story) pushBadImage(ctx context.Context) error {
	s.heading("Ask for a canary and automatic rollback, then push a bad image")
	err := s.kubectl(ctx, "patch", "bootcnodepool", poolName, "--type=merge", "--patch",
		`{"spec": {"rollout": {"canary": {"nodes": 1, "soakSeconds": 600}, "onFailure": "RollBack"}}}`)
	if err != nil {
		return err
	}
	if _, err := s.cluster.Repository.Push(ctx, "stable", osimage.Spec{Version: badVersion}); err != nil {
		return err
	}
	s.say("The tag now leads to OS %s, on which a kubelet soon stops being Ready.\n", badVersion)
	if err := s.kubectl(ctx, "annotate", "bootcnodepool", poolName, v1alpha1.RefreshAnnotation+"=1"); err != nil {
		return err
	}

	inService := map[string]time.Time{}
	err = s.follow(ctx, v1alpha1.ConditionDegraded, v1alpha1.ReasonRolledBack, func(row) error { return s.simulateDefect(ctx, inService) })
	if err != nil {
		return err
	}
	s.say("")
	if _, err := s.status(ctx); err != nil {
		return err
	}
	if err := s.watcher.Verify(ctx); err != nil {
		return fmt.Errorf("the rollback broke a promise: %w", err)
	}
	return nil
}

// simulateDefect keeps each kubelet Ready, except after a while in service on the bad version.
func (s *story) simulateDefect(ctx context.Context, inService map[string]time.Time) error {
	for _, worker := range s.cluster.Nodes() {
		boots, err := worker.Host.Journal()
		if err != nil {
			return err
		}
		var node corev1.Node
		if err := s.cluster.Client.Get(ctx, client.ObjectKey{Name: worker.Name}, &node); err != nil {
			return err
		}
		bad := boots[len(boots)-1].Version == badVersion
		if bad && !node.Spec.Unschedulable && inService[worker.Name].IsZero() {
			inService[worker.Name] = time.Now()
		}
		if since := inService[worker.Name]; !since.IsZero() {
			worker.SetReady(!bad || time.Since(since) < badUptime)
		}
	}
	return nil
}
