package main

import (
	"context"
	"fmt"

	"bootlace/controller/api/v1alpha1"
	"bootlace/tests/framework/fixtures"
	"bootlace/tests/framework/fixtures/osimage"
	"bootlace/tests/framework/sandbox"
)

const (
	badVersion = "3.0"
	driverName = "storage-driver"
)

// runDriver starts a DaemonSet whose pods crash on the bad version.
func (s *story) runDriver(ctx context.Context) error {
	driver := fixtures.DaemonSet(fixtures.Workload(sandbox.TeamNamespace, driverName, 0, nil))
	driver.Spec.Template.Annotations = map[string]string{sandbox.CrashAnnotation: badVersion}
	return s.cluster.Client.Create(ctx, driver)
}

func (s *story) pushBadImage(ctx context.Context) error {
	s.heading("Ask for automatic rollback, then push a bad image")
	err := s.kubectl(ctx, "patch", "bootcnodepool", poolName, "--type=merge", "--patch", `{"spec": {"rollout": {"onFailure": "RollBack"}}}`)
	if err != nil {
		return err
	}
	if _, err := s.cluster.Repository.Push(ctx, "stable", osimage.Spec{Version: badVersion}); err != nil {
		return err
	}
	s.say("The tag now leads to OS %s. It boots to Ready, but the storage driver crashes on it.\n", badVersion)
	if err := s.kubectl(ctx, "annotate", "bootcnodepool", poolName, v1alpha1.RefreshAnnotation+"=1"); err != nil {
		return err
	}

	err = s.follow(ctx, v1alpha1.ConditionDegraded, v1alpha1.ReasonRolledBack, func(row) error { return nil })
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
