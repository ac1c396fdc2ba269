package bootcauth

import (
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"bootlace/controller/api/proxy"
	"bootlace/controller/api/v1alpha1"
	"bootlace/tests/framework/fakenode/memdisk"
)

func TestProxySettingsReachOnlyRoot(t *testing.T) {
	s := newStore(t)
	sync := func(want string) string {
		inForce, err := s.Sync(t.Context(), v1alpha1.BootcNodeSpec{ProxyHash: want})
		require.NoError(t, err)
		return inForce.Proxy
	}
	settings := proxy.Settings{HTTPSProxy: `http://user:a$b"c\@proxy.example:3128`}
	assert.Empty(t, sync(settings.Hash()), "the mount lags")
	assert.Empty(t, s.ProxyFile())

	s.Pod = memdisk.New(memdisk.State{proxy.MountPath + "/" + proxy.HTTPSProxyKey: {Data: settings.HTTPSProxy}})
	assert.Equal(t, settings.Hash(), sync(settings.Hash()))
	file := s.Disk.Path(s.ProxyFile())
	content, err := os.ReadFile(file)
	require.NoError(t, err)
	assert.Contains(t, string(content), "\n"+`https_proxy="http://user:a\$b\"c\\@proxy.example:3128"`+"\nNO_PROXY=\"\"\n")
	info, err := os.Stat(file)
	require.NoError(t, err)
	assert.Equal(t, os.FileMode(0o600), info.Mode())

	assert.Equal(t, settings.Hash(), sync("newer"), "the old settings stay until the new ones are mounted")
	assert.Empty(t, sync(""))
	assert.NoFileExists(t, file)
}
