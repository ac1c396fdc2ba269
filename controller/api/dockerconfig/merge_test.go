package dockerconfig

import (
	"encoding/json"
	"maps"
	"net/url"
	"path"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

func TestMergeShadowsWhatWouldComeFirst(t *testing.T) {
	for _, c := range []struct {
		platform, additional string
		shadowed             bool
	}{
		{"quay.io", "quay.io", true},
		{"quay.io", "https://Quay.IO/v2/", true},
		{"docker.io", "registry-1.docker.io", true},
		{"quay.io/team", "quay.io/v2/team", true},
		{"quay.io", "quay.io*", true},
		{"docker.io", "*.io", true},
		{"*.corp.example", "eu.corp.example", true},
		{"quay.io", "quay.io/team", false},
		{"quay.io/team", "quay.io", false},
		{"quay.io/team", "quay.io/team2", false},
		{"quay.io", "quay.io:8443", false},
		{"docker.io", "docker.io/team", false},
		{"eu.corp.example", "*.corp.example", false},
		{"*.corp.example", "eu.corp.example/team", false},
		{"a*.example", "b*.example", false},
	} {
		platform := mustParse(t, file(c.platform, "platform:secret"))
		merged, warnings := Merge(platform, mustParse(t, file(c.additional, "additional:secret")))
		assert.Equal(t, c.shadowed, string(merged.Marshal()) == string(platform.Marshal()), "%v", c)
		assert.Equal(t, c.shadowed, len(warnings) == 1, "%v", c)
	}

	_, warnings := Merge(mustParse(t, file("*.io", "a:b")), mustParse(t, file("https://quay.io", "c:d")))
	assert.Equal(t, []string{`entry "https://quay.io" is shadowed by the platform's "*.io"`}, warnings)
}

// drawConfig gives every entry the owner as its user, and its scope as its password.
func drawConfig(t *rapid.T, owner string) Config {
	hosts := []string{"r.io", "R.io", "s.io", "r.io:5000", "*.io", "r*.io", "r.io*", "*.*", "*.io:5000", "docker.io", "index.docker.io"}
	paths := []string{"", "", "/a", "/ab", "/a/b", "/v2/", "/v2/a"}
	var pairs []string
	for range rapid.IntRange(1, 4).Draw(t, "entries") {
		key := rapid.SampledFrom([]string{"", "", "https://"}).Draw(t, "scheme") +
			rapid.SampledFrom(hosts).Draw(t, "host") + rapid.SampledFrom(paths).Draw(t, "path")
		s, _, err := parseKey(key)
		require.NoError(t, err)
		pairs = append(pairs, key, owner+":"+string(s))
	}
	return mustParse(t, file(pairs...))
}

func someRepositories() (repositories []string) {
	for _, host := range []string{"r.io", "R.io", "rr.io", "s.io", "r.io:5000", "docker.io"} {
		for _, name := range []string{"/a", "/ab", "/a/b/c", "/z", "/v2/a"} {
			repositories = append(repositories, host+name)
		}
	}
	return repositories
}

// kubeletFirst models the kubelet's keyring, from the written file. It returns the path
// of the key that is tried first, and the owners of its entries, which have no order.
func kubeletFirst(t require.TestingT, config Config, repository string) (keyPath string, owners []string) {
	var written struct{ Auths map[string]writtenEntry }
	require.NoError(t, json.Unmarshal(config.Marshal(), &written))
	keyring := map[string][]string{}
	for key, e := range written.Auths {
		host, rest, _ := strings.Cut(strings.TrimPrefix(key, "https://"), "/")
		if strings.HasPrefix(rest, "v1/") || strings.HasPrefix(rest, "v2/") {
			rest = rest[3:]
		}
		login, _ := decodeBase64(e.Auth)
		owner, _, _ := strings.Cut(login, ":")
		keyring[join(host, rest)] = append(keyring[join(host, rest)], owner)
	}
	image, _ := url.Parse("https://" + repository)
	for _, key := range slices.Backward(slices.Sorted(maps.Keys(keyring))) {
		pattern, err := url.Parse("https://" + key)
		require.NoError(t, err)
		sameHost, _ := path.Match(strings.ReplaceAll(pattern.Hostname(), ".", "/"), strings.ReplaceAll(image.Hostname(), ".", "/"))
		if sameHost && pattern.Port() == image.Port() && strings.HasPrefix(image.Path, pattern.Path) {
			return pattern.Path, keyring[key]
		}
	}
	if image.Host == hubHost {
		return "", keyring["index.docker.io"]
	}
	return "", nil
}

func TestOnlyALongerPathComesBeforeThePlatform(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		platform, additional := drawConfig(t, "platform"), drawConfig(t, "additional")
		merged, warnings := Merge(platform, additional)

		assert.Subset(t, merged.auths(), platform.auths())
		assert.Len(t, warnings, len(platform.entries)+len(additional.entries)-len(merged.entries))
		again, _ := Merge(platform, merged)
		assert.Equal(t, merged.Marshal(), again.Marshal())
		assert.LessOrEqual(t, len(merged.Marshal()), len(platform.Marshal())+len(additional.Marshal()))

		for _, repository := range someRepositories() {
			if before, covered := platform.Lookup(repository); covered {
				if after, _ := merged.Lookup(repository); after != before {
					chosen := scope(before.Password)
					if !strings.HasPrefix(strings.ToLower(repository)+"/", before.Password+"/") {
						chosen = chosen.host() // A URL stands for its whole host.
					}
					assert.True(t, strings.HasPrefix(after.Password, string(chosen)+"/"), "bootc's choice for %s", repository)
				}
			}
			pathBefore, covered := kubeletFirst(t, platform, repository)
			if pathAfter, owners := kubeletFirst(t, merged, repository); len(covered) > 0 && slices.Contains(owners, "additional") {
				assert.Greater(t, len(pathAfter), len(pathBefore), "the kubelet's choice for %s", repository)
			}
		}
	})
}

func TestOverAgreesWithOverlay(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		pool, global := drawConfig(t, "pool"), drawConfig(t, "global")
		below, err := global.Overlay(nil)
		require.NoError(t, err)
		onHost, err := pool.Overlay(below)
		require.NoError(t, err)
		assert.Equal(t, string(onHost), string(pool.Over(global).Marshal()))
	})
}

func TestURLsWithPathsStayApart(t *testing.T) {
	config := mustParse(t, file("https://r.io/team-a", "a:1", "https://r.io/v2/team-b/", "b:2"))
	config = mustParse(t, string(config.Marshal()))
	for repository, want := range map[string][]string{"r.io/team-a/app": {"a"}, "r.io/team-b/app": {"b"}, "r.io/other": nil} {
		_, owners := kubeletFirst(t, config, repository)
		assert.Equal(t, want, owners, "the kubelet's choice for %s", repository)
	}
	onHost, err := config.Overlay(nil)
	require.NoError(t, err)
	for repository, want := range map[string]string{"r.io/team-a/os": "a", "r.io/team-b/os": "b", "r.io/other": "a"} {
		for _, reader := range []Config{config, mustParse(t, string(onHost))} {
			login, _ := reader.Lookup(repository)
			assert.Equal(t, want, login.Username, "bootc's choice for %s", repository)
		}
	}
	assert.NotContains(t, string(onHost), "https://", "containers/image would take either URL for the whole host")
}
