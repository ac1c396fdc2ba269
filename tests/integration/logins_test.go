package integration

import (
	"errors"
	"io/fs"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"bootlace/controller/api/pullsecret"
	"bootlace/controller/api/v1alpha1"
	"bootlace/hack/chart"
	"bootlace/tests/framework/fakenode"
	"bootlace/tests/framework/sandbox"
)

func TestAMistypedPasswordReachesNoHost(t *testing.T) {
	f := newFixture(t)
	n := f.addNode()
	image := f.push("2.0")
	pool := f.createPool()
	pool.awaitDeployed(image)
	f.mustRunPlugin("wait", pool.name)
	// The registry refuses both logins for this one's repository, which must not hold up the other's rotation.
	f.Registry.Repository(f.name + "/typo").SetPassword("another team's")
	f.createPool(selecting(map[string]string{fixtureLabel: "none"}), imageRef(f.Registry.Host+"/"+f.name+"/typo:stable")).awaitCredentials(v1alpha1.ReasonLoginRefused)
	synced := pool.status().SyncedSecrets

	f.setSecret(f.repository.DockerConfig("mistyped"))
	f.requireFailure(1, []string{"wait", pool.name}, "SecretError", "is held back", "401", "Revoke nothing")
	assert.Equal(t, synced, pool.status().SyncedSecrets)
	assert.Contains(t, n.credentials(), login(f.passwords[0]))

	f.setSecret(f.newPassword())
	n.awaitCredentials(f.passwords[1])
	pool.awaitCredentials(v1alpha1.ReasonAllSynced)
	f.mustRunPlugin("wait", pool.name)
}

func TestAMistypedGlobalPasswordReachesNoHostEvenThroughARestart(t *testing.T) {
	f := newPrivateFixture(t)
	platform, _ := f.nameGlobalSecrets()
	f.addNode()
	good := f.newLogins(f.Registry.Host)
	pool := f.createPool(credentialsOnly)
	version := platform.set(good.config())
	pool.awaitPlatform(version)

	platform.set(logins{f.Registry.Host: login("mistyped")}.config())
	for range 2 {
		pool.awaitCredentials(v1alpha1.ReasonSecretError, "its login for "+f.Registry.Host+" is refused")
		f.consistently("the hosts keep the login that works", f.kubeletsHave(good))
		assert.Equal(t, version, pool.status().SyncedSecrets.Platform.ResourceVersion)
		f.Controller().Kill()
	}

	update(f, allowedNamespace, platform.name, func(secret *corev1.Secret) {
		secret.Annotations = map[string]string{v1alpha1.SkipLoginCheckAnnotation: "true"}
	})
	f.eventually("an annotation overrides the check", f.kubeletsHave(logins{f.Registry.Host: login("mistyped")}))
}

func TestAGlobalRotationIsNotSyncedWhileBootcLacksIt(t *testing.T) {
	f := newPrivateFixture(t)
	platform, _ := f.nameGlobalSecrets()
	n := f.addNode()
	f.push("2.0")
	pool := f.createPool(withGlobalSecret, withoutOwnSecret)
	version := platform.set(f.newPassword())
	pool.awaitPlatform(version)
	pool.awaitState(v1alpha1.ReasonAllUpdated)

	require.NoError(t, n.Host.WriteFile("/etc/ostree/auth.json", []byte("{broken")))
	n.Daemon.Kill() // Or it would build on its good copy until its next poll.
	platform.set(f.newPassword())
	pool.awaitCredentials(v1alpha1.ReasonSyncFailed, "/etc/ostree/auth.json")
	assert.Equal(t, version, pool.status().SyncedSecrets.Platform.ResourceVersion)
	// New credentials make the daemon try again, and it has no problem to report until that has failed.
	var told int
	f.eventually("status has the problem", func() bool {
		told = strings.Count(unwrapped(f.mustRunPlugin("status", pool.name)), "/etc/ostree/auth.json")
		return told > 0
	})
	assert.Equal(t, 1, told, "one problem is told once")
}

func TestAFolderThatIsNotTheKubeletsIsNotWrittenTo(t *testing.T) {
	f := newPrivateFixture(t)
	n := f.addNode()
	require.NoError(t, n.Host.WriteFile("/var/lib/elsewhere/something", nil))
	platform := source{f, f.name + "-platform"}
	platform.set(f.newLogins(f.Registry.Host).config())
	f.upgrade(func(values *chart.Values) {
		values.GlobalPullSecret.SecretRef = &v1alpha1.SecretReference{Namespace: allowedNamespace, Name: platform.name}
		values.Daemon.KubeletDir = "/var/lib/elsewhere"
	})
	f.createPool(credentialsOnly).awaitCredentials(v1alpha1.ReasonSyncFailed, "daemon.kubeletDir")
	_, err := n.Host.ReadFile("/var/lib/elsewhere/config.json")
	assert.ErrorIs(t, err, fs.ErrNotExist)
}

func TestOurFileKeepsTheLoginsThatItHides(t *testing.T) {
	f := newPrivateFixture(t)
	platform, _ := f.nameGlobalSecrets()
	withHome, without := f.addNode(), f.addNode()
	roots, shared, ours := f.newLogins("root.example"), f.newLogins("shared.example"), f.newLogins(f.Registry.Host)
	for _, n := range f.nodes {
		require.NoError(t, errors.Join(n.Host.WriteFile("/root/.docker/config.json", roots.config()), n.Host.WriteFile("/.docker/config.json", shared.config())))
	}
	withHome.Host.SetKubeletHome("/root")

	pool := f.createPool(credentialsOnly)
	pool.awaitPlatform(platform.set(ours.config()))
	assert.Equal(t, ours.with(roots), withHome.kubeletLogins())
	assert.Equal(t, ours.with(shared), without.kubeletLogins(), "its kubelet never read root's file, so its pods must not get that")
	pool.delete()
	f.requireNoTrace()
}

func TestAHostThatIsOffWhileItLeavesIsCleanedWhenItReturns(t *testing.T) {
	f := newPrivateFixture(t)
	n := f.addHost(fakenode.Config{NoBootc: true})
	platform := source{f, f.name + "-platform"}
	f.upgrade(func(values *chart.Values) {
		values.GlobalPullSecret.SecretRef = &v1alpha1.SecretReference{Namespace: allowedNamespace, Name: platform.name}
		values.Controller.ExtraArgs = append(slices.Clone(values.Controller.ExtraArgs), "--release-timeout=1s")
	})
	pool := f.createPool(credentialsOnly)
	pool.awaitPlatform(platform.set(f.newLogins(f.Registry.Host).config()))

	f.rules.StrayReboots[n.Name]++
	n.Host.PowerOff()
	pool.delete()
	pool.awaitGone()
	require.NotNil(t, n.kubeletLogins())
	f.awaitExplained("doctor", 1, n.Name+" any more, but its host has not been cleaned")
	assert.ErrorContains(t, chart.Uninstall(f.Config, sandbox.Release), "hosts to clean")

	n.Host.PowerOn()
	f.eventually("it has left", func() bool { return n.bootcNode() == nil })
	f.requireNoTrace()
}

func TestBootcNodesHaveNoHashThatAGuessCanBeTestedAgainst(t *testing.T) {
	f := newFixture(t)
	n := f.addNode()
	f.createPool(withoutImage).awaitCredentials(v1alpha1.ReasonAllSynced, "1 of 1")
	node := n.bootcNode()
	assert.NotEmpty(t, node.Status.PullSecretHash)
	assert.NotContains(t, describe(node), pullsecret.Hash([]byte(f.publishedEntry())))
}
