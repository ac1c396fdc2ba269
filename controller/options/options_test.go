package options_test

import (
	"fmt"
	"io"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"bootlace/controller/options"
)

func parse(args ...string) (options.Options, error) {
	return options.Parse(append([]string{"--namespace=ops", "--daemon-service-account=daemon"}, args...), io.Discard)
}

func TestAllowlistIsSortedAndHasTheOwnNamespace(t *testing.T) {
	for args, want := range map[string][]string{
		"--v=0":                              {"ops"},
		"--pull-secret-namespaces=":          {"ops"},
		"--pull-secret-namespaces=z,a,z,ops": {"a", "ops", "z"},
		"--pull-secret-namespaces=123 -pull-secret-namespaces=no": {"123", "no", "ops"},
	} {
		parsed, err := parse(strings.Fields(args)...)
		require.NoError(t, err, args)
		assert.Equal(t, want, parsed.PullSecretNamespaces, args)
	}
}

func TestTheOwnNamespaceIsTheDaemonsButNotTheHooks(t *testing.T) {
	parsed, err := parse()
	require.NoError(t, err)
	assert.Equal(t, "ops", parsed.DaemonNamespace)
	assert.Empty(t, parsed.HookNamespaces)
}

func TestBadArgumentsAreNamed(t *testing.T) {
	for arg, want := range map[string]string{
		"--pull-secret-namespaces=a,Team_B":                 `"Team_B" is not a namespace name`,
		"--pull-secret-namespaces=a,,b":                     `"" is not a namespace name`,
		"--pull-secret-namespaces=*":                        `"*" is not a namespace name`,
		"--namespace=":                                      "--namespace",
		"--daemon-service-account=":                         "--daemon-service-account is required",
		"--tag-resolution-interval=0s":                      "at least 1s",
		"--pprof-port=0.0.0.0:6060":                         "from 1 to 65535",
		"--metrics-bind-address=8443":                       "[host]:port",
		"--release-timeout=-1m":                             "at least 1s",
		"--trusted-ca-configmap=bootc-trusted-ca":           "writes itself",
		"--global-pull-secret=pull":                         "namespace/name",
		"--global-pull-secret=ops/bootc-global-pull-secret": "writes bootc-global-pull-secret itself",
		"--additional-pull-secret=team/pull":                `namespace "team" is not in --pull-secret-namespaces`,
		"--hook-namespaces=*":                               `"*" is not a namespace name`,
		"--daemon-namespace=A":                              "--daemon-namespace",
		"--image-pull-secrets=a,bootc-image-pull":           "writes bootc-image-pull itself",
		"--proxy-secret=bootc-proxy":                        "writes bootc-proxy itself",
		"--injected-ca-configmap=bootc-trusted-ca":          "writes itself",
		"--insecure-registries=http://a":                    "not a registry's host[:port]",
		"--registry-mirror=quay.io":                         "SOURCE=MIRROR",
		"--max-unavailable=0":                               "at least 1",
		"--max-unavailable=150%":                            "from 1% to 100%",
		"--v=8":                                             "from 0 to 6",
		"false":                                             `unexpected argument "false"`,
	} {
		_, err := parse(arg)
		assert.ErrorContains(t, err, want, arg)
	}
}

// namespaces returns a list of that many names of the greatest length, last first.
func namespaces(count int) string {
	names := make([]string, count)
	for i := range names {
		names[i] = fmt.Sprintf("%063d", count-i)
	}
	return strings.Join(names, ",")
}

func TestAnAllowlistHasALimit(t *testing.T) {
	for flag, extra := range map[string]string{"--pull-secret-namespaces": ",ops", "--hook-namespaces": ""} {
		longest := flag + "=" + namespaces(2000) + extra
		_, err := parse(longest)
		require.NoError(t, err)
		assert.Less(t, len(longest)+63, 128<<10, "Linux must accept the argument, whatever the own namespace")

		_, err = parse(longest, flag+"=one-more")
		assert.Regexp(t, flag+" has 2001 namespaces.*, and the limit is 2000", err)
	}
}

func BenchmarkGrowth(b *testing.B) {
	for _, count := range []int{10, 100, 2000} {
		arg := "--pull-secret-namespaces=" + namespaces(count)
		b.Run(fmt.Sprint("namespaces=", count), func(b *testing.B) {
			for b.Loop() {
				_, err := parse(arg)
				require.NoError(b, err)
			}
		})
	}
}
