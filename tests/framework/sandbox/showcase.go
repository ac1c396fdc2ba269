package sandbox

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"bootlace/controller/api/v1alpha1"
	"bootlace/tests/framework/fakebootc"
	"bootlace/tests/framework/fixtures"
	"bootlace/tests/framework/fixtures/osimage"
)

// The names in a Showcase.
const (
	TeamNamespace = "team-a"
	TeamSecret    = "os-pull"
)

// Showcase is a small cluster for people to watch: three workers with a web
// service on them, and a private repository whose tag "stable" is a newer OS.
type Showcase struct {
	*Cluster
	Repository *Repository
	// PoolFile holds PoolManifest, for the user to apply.
	PoolFile string
}

// Leisurely makes downloads and boots just slow enough to follow.
var Leisurely = fakebootc.Faults{PullDelay: 2 * time.Second, BootDelay: 2500 * time.Millisecond}

// StartShowcase is Start, and then adds all that. It does not install the chart.
func StartShowcase(ctx context.Context, dir string) (*Showcase, error) {
	cluster, err := Start(ctx, dir)
	if err != nil {
		return nil, err
	}
	s := &Showcase{Cluster: cluster, Repository: cluster.Registry.Repository("os"), PoolFile: filepath.Join(dir, "pool.yaml")}
	if err := s.populate(ctx); err != nil {
		return nil, errors.Join(err, cluster.Close())
	}
	return s, nil
}

func (s *Showcase) populate(ctx context.Context) error {
	workers := map[string]string{"role": "worker"}
	for i := range 3 {
		node, err := s.AddNode(ctx, NodeConfig{Name: fmt.Sprintf("node%d", i+1), Labels: workers})
		if err != nil {
			return err
		}
		if err := node.Host.SetFaults(Leisurely); err != nil {
			return err
		}
	}
	if _, err := s.Repository.Push(ctx, "stable", osimage.Spec{Version: "2.0"}); err != nil {
		return err
	}
	if err := s.CreateNamespaces(ctx, TeamNamespace); err != nil {
		return err
	}
	web := fixtures.Workload(TeamNamespace, "web", 3, workers)
	login := fixtures.PullSecret(TeamNamespace, TeamSecret, s.Repository.SetPassword(rand.Text()))
	for _, object := range []client.Object{web, fixtures.DisruptionBudget(web, 2), login} {
		if err := s.Client.Create(ctx, object); err != nil {
			return err
		}
	}
	return os.WriteFile(s.PoolFile, []byte(s.PoolManifest()), 0o644)
}

// PoolManifest returns a pool that moves the workers to the repository's tag "stable".
func (s *Showcase) PoolManifest() string {
	secret := v1alpha1.SecretReference{Namespace: TeamNamespace, Name: TeamSecret}
	return fixtures.PoolManifest("{matchLabels: {role: worker}}", s.Repository.Name+":stable", secret)
}
