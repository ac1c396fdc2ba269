//go:build e2e && linux

package chaos

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"

	"bootlace/controller/api/v1alpha1"
	"bootlace/tests/framework/lab"
	"bootlace/tests/framework/lab/labtest"
)

// credentialFile is a file that the daemon keeps on each host.
type credentialFile struct {
	disk lab.Disk
	name string
	// changedBy is a login whose rotation has the file written.
	changedBy func(*fixture) *rotatingLogin
	// logins are what it should hold.
	logins func(*fixture, *lab.Node) []labtest.Login
	// complaint is what the daemon says is wrong with it.
	complaint func(v1alpha1.BootcNodeStatus) string
}

var kubeletFile = credentialFile{
	disk: lab.KubeletDisk, name: "config.json",
	changedBy: func(f *fixture) *rotatingLogin { return f.globalLogin },
	logins: func(f *fixture, node *lab.Node) []labtest.Login {
		return append([]labtest.Login{f.globalLogin.current}, f.ownLogins[node]...)
	},
	complaint: func(status v1alpha1.BootcNodeStatus) string { return status.KubeletCredentials.Message },
}

var bootcFile = credentialFile{
	disk: lab.OstreeDisk, name: "auth.json",
	changedBy: func(f *fixture) *rotatingLogin { return f.poolLogin },
	logins: func(f *fixture, _ *lab.Node) []labtest.Login {
		return []labtest.Login{f.globalLogin.current, f.poolLogin.current}
	},
	complaint: func(status v1alpha1.BootcNodeStatus) string {
		if degraded := meta.FindStatusCondition(status.Conditions, v1alpha1.ConditionDegraded); degraded != nil {
			return degraded.Message
		}
		return ""
	},
}

func (c credentialFile) path(node *lab.Node) string {
	return filepath.Join(node.Host().Root, string(c.disk), c.name)
}

// read returns nothing if there is no file.
func (c credentialFile) read(t require.TestingT, node *lab.Node) string {
	content, err := os.ReadFile(c.path(node))
	if !errors.Is(err, fs.ErrNotExist) {
		require.NoError(t, err)
	}
	return string(content)
}

func (c credentialFile) assertCurrent(t require.TestingT, f *fixture, node *lab.Node) {
	labtest.AssertLogins(t, c.path(node), c.logins(f, node)...)
}

func (c credentialFile) isFull(t require.TestingT, f *fixture, node *lab.Node) bool {
	return strings.Contains(c.complaint(f.BootcNode(t, node).Status), syscall.ENOSPC.Error())
}

// fillUnder fills the file's disk, and then rotates a Secret, so that the daemon has to write there.
func (r *run) fillUnder(file credentialFile) bool {
	node := r.victim()
	subject := file.name + " on " + node.Name
	current := func(t require.TestingT) { file.assertCurrent(t, r.fixture, node) }
	started := func(t require.TestingT) { r.requireStarted(t, node) }
	var old string
	r.Await(subject+" is current", func(t *assert.CollectT) {
		started(t)
		old = file.read(t, node)
		require.JSONEq(t, string(r.AuthFile(file.logins(r.fixture, node)...)), old)
	})

	err := node.Fill(file.disk)
	if errors.Is(err, lab.ErrNodeDown) {
		return false
	}
	require.NoError(r.t, err)
	free := func() { require.NoError(r.t, node.Free(file.disk)) }
	defer free()
	r.Say("!! The disk under " + subject + " is full, and its Secret is rotated")
	r.rotate(file.changedBy(r.fixture))

	// It misses if the node reboots first, or if others remove a file and so make room.
	var struck bool
	r.Await("the daemon and the pool say why, or the fill has missed", func(t *assert.CollectT) {
		if struck = holds(started) && !holds(current); struck {
			require.True(t, file.isFull(t, r.fixture, node), "the daemon does not say that the disk is full")
			conditions := r.pool.Get(t).Status.Conditions
			require.True(t, meta.IsStatusConditionFalse(conditions, v1alpha1.ConditionCredentialsSynced))
			message := labtest.RequireReason(t, conditions, v1alpha1.ConditionDegraded, v1alpha1.ReasonNodeDegraded)
			require.Contains(t, message, node.Name)
			require.Contains(t, message, syscall.ENOSPC.Error())
		}
	})
	if struck {
		r.requireWhole(file, node, old)
		r.endure(20 * time.Second)
		r.requireWhole(file, node, old)
	}

	free()
	r.Await(subject+" has recovered", func(t *assert.CollectT) {
		current(t)
		assert.False(t, file.isFull(t, r.fixture, node), "the daemon still says that the disk is full")
	})
	return struck
}

// requireStarted requires that Bootlace's pods on the node have started in this
// boot. A kubelet whose disk is full starts no pod, and then nobody could say why.
func (f *fixture) requireStarted(t require.TestingT, node *lab.Node) {
	boots, err := node.Host().Journal()
	require.NoError(t, err)
	boot := boots[len(boots)-1]
	require.Zero(t, boot.Ended)
	require.Equal(t, v1alpha1.Boot{ID: boot.ID, SoftReboots: boot.SoftReboots}, f.BootcNode(t, node).Status.Boot)
	for _, pod := range slices.Concat(f.Pods(t, v1alpha1.ComponentDaemon), f.Pods(t, v1alpha1.ComponentController)) {
		hasSandbox := slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
			return c.Type == corev1.PodReadyToStartContainers && c.Status == corev1.ConditionTrue
		})
		require.True(t, hasSandbox || pod.Spec.NodeName != node.Name, "%s has not started", pod.Name)
	}
}

// requireWhole requires the old file, unless it was replaced whole or a reboot has emptied its disk.
func (r *run) requireWhole(file credentialFile, node *lab.Node, old string) {
	switch content := file.read(r.t, node); {
	case content == old:
		r.Say("The old " + file.name + " is whole")
	case content == "" && !node.IsFilled(file.disk):
	default:
		require.JSONEq(r.t, string(r.AuthFile(file.logins(r.fixture, node)...)), content, "%s is neither the old file nor the new", file.name)
	}
}
