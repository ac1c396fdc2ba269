package dockerconfig

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

func b64(text string) string { return base64.StdEncoding.EncodeToString([]byte(text)) }

// file returns an auth file from pairs of key and login.
func file(pairs ...string) string {
	var entries []string
	for i := 0; i < len(pairs); i += 2 {
		entries = append(entries, fmt.Sprintf(`%q:{"auth":%q}`, pairs[i], b64(pairs[i+1])))
	}
	return `{"auths":{` + strings.Join(entries, ",") + `}}`
}

func one(fields string) string { return `{"auths":{"r.io":{` + fields + `}}}` }

func mustParse(t require.TestingT, text string) Config {
	config, _, err := Parse([]byte(text))
	require.NoError(t, err)
	return config
}

var plain = file("r.io", "u:pw")

var accepted = []struct{ name, input, want, warning string }{
	{"docker login", "{\n\t\"auths\": {\n\t\t\"r.io\": {\n\t\t\t\"auth\": \"dTpwdw==\"\n\t\t}\n\t}\n}", plain, ""},
	{"browser login", file(hubKey, "u:pw", hubKey+"access-token", "a:b", hubKey+"refresh-token", "c:d"), file(hubKey, "u:pw"), ""},
	{"podman path", file("r.io/team/", "u:pw"), file("r.io/team", "u:pw"), ""},
	{"hub alias", file("registry-1.docker.io", "u:pw"), file(hubKey, "u:pw"), ""},
	{"hub path", file("index.docker.io/team", "u:pw"), file("docker.io/team", "u:pw"), ""},
	{"URL", file("https://r.io/v2/", "u:pw"), plain, ""},
	{"API path", file("r.io/v2/", "u:pw"), plain, ""},
	{"IPv6", file("[::1]:5000", "u:pw"), file("[::1]:5000", "u:pw"), ""},
	{"auth wins", one(`"username":"x","password":"y","auth":"dTpwdw=="`), plain, ""},
	{"no auth", one(`"username":"u","password":"pw"`), plain, ""},
	{"unpadded and wrapped", one(`"auth":"dTpw\r\ndw"`), plain, ""},
	{"helpers", `{"credsStore":"x","credHelpers":{"e.io":"y"},"auths":{"e.io":{},"r.io":{"auth":"dTpwdw=="}}}`, plain, `"e.io" holds no login`},
	{"Azure", one(`"username":"0-0","identitytoken":"t"`), one(`"auth":"MC0wOg==","identitytoken":"t"`), "kubelet cannot"},
	{"token alone", one(`"identitytoken":"t"`), one(`"auth":"` + b64("<token>:") + `","identitytoken":"t"`), "kubelet cannot"},
	{"Google", file("r.io", "_json_key:{\n \"a\": 1\n}"), file("r.io", "_json_key:{\n \"a\": 1\n}"), ""},
	{"Google key file", file("r.io", "_json_key:{}\n"), file("r.io", "_json_key:{}\n"), ""},
	{"pasted with a space", file("r.io", "u:pw "), file("r.io", "u:pw "), "space at one end"},
	{"saved as Latin-1", one(`"username":"u","password":"p` + "\xe4" + `"`), file("r.io", "u:p\ufffd"), "save the file as UTF-8"},
	{"no user name", one(`"password":"pw"`), file("r.io", ":pw"), "empty user name"},
	{"echo", file("r.io", "u:pw\n"), file("r.io", "u:pw\n"), "ends in a newline"},
	{"BOM, CRLF, unknown fields", "\ufeff" + one("\r\n"+`"auth":"dTpwdw==","email":3`) + "\r\n", plain, ""},
	{"dockercfg", `{"https://r.io":{"auth":"dTpwdw==","email":"e"}}`, plain, ""},
	{"upper case", file("R.io", "u:pw"), file("R.io", "u:pw", "r.io", "u:pw"), ""},
	{"exact key beats alias", file("https://r.io", "x:y", "r.io", "u:pw"), plain, `"https://r.io" is dropped`},
	{"wildcard", file("*.r.io", "u:pw"), file("*.r.io", "u:pw"), "wildcard"},
}

var rejected = []struct{ name, input, want string }{
	{"blank", " \n", "empty"},
	{"no entries", `{"auths":{}}`, "no credentials"},
	{"only a helper", `{"auths":{"r.io":{}},"credsStore":"desktop"}`, "credential helper"},
	{"encoded twice", b64(plain), "base64-encoded once"},
	{"UTF-16", "\xff\xfe{\x00}\x00", "must be UTF-8 JSON"},
	{"UTF-16 without BOM", "\x00{\x00}", "must be UTF-8 JSON"},
	{"syntax", "{\n \"a\": hunter2}", "line 2, column 7"},
	{"array", `["hunter2"]`, "not a JSON object"},
	{"auths of another type", `{"auths":"hunter2"}`, `"auths" is not`},
	{"entry of another type", `{"auths":{"r.io":"hunter2"}}`, `entry "r.io"`},
	{"bad base64", one(`"auth":"u:hunter2"`), `entry "r.io": "auth" is not base64`},
	{"no colon", file("r.io:5000/a", "hunter2"), `entry "r.io:5000/a": "auth" has no colon`},
	{"colon in user name", one(`"username":"u:hunter2","password":"p"`), "has a colon"},
	{"userinfo", file("https://u:hunter2/@x@r.io", "u:p"), `"https://...@r.io"`},
	{"login as key", file("u:hunter2", "u:p"), "not of the form"},
	{"query", file("r.io?token=hunter2", "u:p"), `"r.io..."`},
	{"too large", plain + strings.Repeat(" ", MaxSize), "limit"},
}

func TestAcceptedForms(t *testing.T) {
	for _, test := range accepted {
		t.Run(test.name, func(t *testing.T) {
			config, warnings, err := Parse([]byte(test.input))
			require.NoError(t, err)
			assert.Equal(t, test.want, string(config.Marshal()))
			assert.Contains(t, strings.Join(warnings, ";"), test.warning)
			assert.Equal(t, test.warning == "", len(warnings) == 0)
		})
	}
}

func TestRejectedFormsNameTheCauseAndNoCredential(t *testing.T) {
	for _, test := range rejected {
		t.Run(test.name, func(t *testing.T) {
			_, _, err := Parse([]byte(test.input))
			require.ErrorContains(t, err, test.want)
			assert.NotContains(t, err.Error(), "hunter2")
		})
	}
}

func TestLookupChoosesAsContainersImageDoes(t *testing.T) {
	config := mustParse(t, file("r.io", "u:host", "r.io/team", "u:te:am", "p.io:443", "u:port", "*.w.io", "u:glob", hubKey, "u:hub"))
	for repository, want := range map[string]string{
		"r.io/os": "host", "r.io/team": "te:am", "R.io/team/a/b": "te:am", "r.io/team2/os": "host",
		"r.io:443/os": "", "p.io/os": "", "p.io:443/os": "port", "a.w.io/os": "", "docker.io/library/os": "hub",
	} {
		credential, ok := config.Lookup(repository)
		assert.Equal(t, want, credential.Password, repository)
		assert.Equal(t, want != "", ok, repository)
	}
}

func TestFormattingRevealsNothing(t *testing.T) {
	config := mustParse(t, one(`"username":"u","password":"hunter2","identitytoken":"hunter2"`))
	credential, _ := config.Lookup("r.io/os")
	for _, value := range []any{config, &config, struct{ hidden Config }{config}, credential} {
		encoded, err := json.Marshal(value)
		require.NoError(t, err)
		assert.NotContains(t, fmt.Sprintf("%v %+[1]v %#[1]v %[1]s %[1]q %[2]s", value, encoded), "hunter2")
	}
}

func TestOverlayKeepsWhatIsNotOurs(t *testing.T) {
	config := mustParse(t, plain)
	got, err := config.Overlay([]byte(`{"x":[1],"credHelpers":{"r.io":"a","o.io":"b"},
		"auths":{"https://R.io/v2/":{"auth":"old"},"r.io/team":{},"o.io":{"auth":"?","y":1},"odd key":{}}}`))
	require.NoError(t, err)
	assert.JSONEq(t, `{"x":[1],"credHelpers":{"o.io":"b"},"auths":{"r.io":{"auth":"dTpwdw=="},"o.io":{"auth":"?","y":1},"odd key":{}}}`, string(got))

	got, err = config.Overlay(nil)
	require.NoError(t, err)
	assert.Equal(t, plain, string(got))
	_, err = config.Overlay([]byte("{"))
	assert.ErrorContains(t, err, "not valid JSON")
}

// asBootcReads cuts each URL to its host first. Parse keeps one login for a path and its URL, where bootc has two.
func asBootcReads(t *rapid.T, content []byte) Config {
	var given, cut struct {
		Auths map[string]json.RawMessage `json:"auths"`
	}
	require.NoError(t, json.Unmarshal(content, &given))
	cut.Auths = map[string]json.RawMessage{}
	for _, key := range slices.Sorted(maps.Keys(given.Auths)) {
		entry := given.Auths[key]
		if rest, isURL := strings.CutPrefix(key, "https://"); isURL {
			host, _, _ := strings.Cut(rest, "/")
			key = "https://" + host
		}
		cut.Auths[key] = entry
	}
	content, err := json.Marshal(cut)
	require.NoError(t, err)
	return mustParse(t, string(content))
}

func TestOverlayKeepsTheirURLBesideOurPath(t *testing.T) {
	got, err := mustParse(t, file("r.io/a", "u:pw")).Overlay([]byte(`{"auths":{"https://r.io/a":{"auth":"theirs"}}}`))
	require.NoError(t, err)
	assert.JSONEq(t, `{"auths":{"r.io/a":{"auth":"dTpwdw=="},"https://r.io/a":{"auth":"theirs"}}}`, string(got))
}

func TestAfterOverlayOursWinsAndTheirsFillsTheRest(t *testing.T) {
	hosts := rapid.SampledFrom([]string{"r.io", "R.io", "r.io:443", "docker.io", "index.docker.io"})
	paths := rapid.SampledFrom([]string{"", "/a", "/a/b", "/ab", "/v1/"})
	draw := func(t *rapid.T, owner string) string {
		var pairs []string
		for i := range rapid.IntRange(1, 5).Draw(t, "entries") {
			scheme := rapid.SampledFrom([]string{"", "https://"}).Draw(t, "scheme")
			pairs = append(pairs, scheme+hosts.Draw(t, "host")+paths.Draw(t, "path"), fmt.Sprint("u:", owner, i))
		}
		return file(pairs...)
	}
	rapid.Check(t, func(t *rapid.T) {
		ours, theirs := mustParse(t, draw(t, "ours")), draw(t, "theirs")
		merged, err := ours.Overlay([]byte(theirs))
		require.NoError(t, err)
		repository := hosts.Draw(t, "host") + paths.Draw(t, "path") + "/os"
		want, ok := ours.Lookup(repository)
		if !ok {
			want, _ = asBootcReads(t, []byte(theirs)).Lookup(repository)
		}
		got, _ := asBootcReads(t, merged).Lookup(repository)
		assert.Equal(t, want.Password, got.Password)
	})
}
