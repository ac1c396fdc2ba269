//go:build e2e && linux

// Package upgrade installs, upgrades and removes Bootlace in the lab, with the
// programs that its users run. Each test begins on a cluster without Bootlace.
package upgrade

import (
	"context"
	"testing"

	"bootlace/hack/release"
	"bootlace/hack/tools"
	"bootlace/tests/framework/lab"
	"bootlace/tests/framework/lab/labtest"
)

// localVersion is no release's, so that the two images' names differ even just after one.
const localVersion = "0.0.0-local"

var (
	// checkout is the top of the source tree.
	checkout string
	// local is the checkout, packaged as a release.
	local release.Installable
)

func TestMain(m *testing.M) {
	labtest.Main(m, "upgrade", func(ctx context.Context, l *lab.Lab) (err error) {
		if checkout, err = tools.Root(); err != nil {
			return err
		}
		source, err := release.FromSource(checkout, localVersion)
		if err != nil {
			return err
		}
		local, err = source.CopyTo(ctx, l.PublicRegistry)
		return err
	})
}
