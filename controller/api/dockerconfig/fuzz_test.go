package dockerconfig

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func FuzzCanonicalFormIsStable(f *testing.F) {
	for _, test := range accepted {
		f.Add(test.input)
	}
	f.Fuzz(func(t *testing.T, input string) {
		config, _, err := Parse([]byte(input))
		if err != nil {
			return
		}
		written := config.Marshal()
		require.Len(t, written, config.size())
		require.Equal(t, config.entries, mustParse(t, string(written)).entries)

		once, err := config.Overlay([]byte(input))
		if err != nil {
			require.ErrorContains(t, err, helpersField, "Parse has read all else")
			return
		}
		twice, err := config.Overlay(once)
		require.NoError(t, err)
		require.Equal(t, string(once), string(twice))
	})
}

// FuzzMessagesQuoteNoCredential puts a password in each place where users do, amid any other text.
func FuzzMessagesQuoteNoCredential(f *testing.F) {
	f.Add("r.io", "u", "")
	f.Add("https://r.io/v2/", "u:", " \n")
	f.Add("r.io", "token=a@", "")
	f.Add("*.R.io:5000/a", `"`, "/@x")
	f.Fuzz(func(t *testing.T, key, before, after string) {
		const secret = "hunter2"
		if strings.Contains(strings.ToLower(key+before+after), secret) {
			t.Skip("it is no secret")
		}
		quote := func(text string) []byte {
			quoted, err := json.Marshal(text)
			require.NoError(t, err)
			return quoted
		}
		value := before + secret + after
		inputs := []string{
			fmt.Sprintf(`{"auths":{%s:%s}}`, quote(key), quote(value)),
			fmt.Sprintf(`{"auths":{%s:{"auth":%s}}}`, quote(key), value),
			fmt.Sprintf(`{"auths":{%s:{"auth":"dTpw"}}}`, quote(before+":"+secret+after+"@"+key)),
			fmt.Sprintf(`{"auths":{%s:{"auth":"dTpw"}}}`, quote(key+"?"+value)),
			fmt.Sprintf(`{"auths":{%s:{"auth":%q}}}`, quote(key), b64(value)),
		}
		for _, field := range []string{"auth", "username", "password", "identitytoken"} {
			inputs = append(inputs, fmt.Sprintf(`{"auths":{%s:{%q:%s}}}`, quote(key), field, quote(value)))
		}
		for _, input := range inputs {
			config, warnings, err := Parse([]byte(input))
			_, shadowed := Merge(config, config)
			_, overlayErr := config.Overlay([]byte(input))
			said := fmt.Sprint(config, warnings, err, shadowed, overlayErr)
			require.NotContains(t, said, secret, input)
			require.NotContains(t, said, b64(value), input)
		}
	})
}

// configOf returns a Config with those of the space-separated keys that are valid.
func configOf(t *testing.T, keys, owner string) Config {
	var pairs []string
	for key := range strings.FieldsSeq(keys) {
		if _, _, err := parseKey(key); err == nil && !isHubSession(key) && !strings.Contains(key, "://") {
			pairs = append(pairs, key, owner+":pw")
		}
	}
	if len(pairs) == 0 {
		return Config{}
	}
	return mustParse(t, file(pairs...))
}

func FuzzMergeAgreesWithComparingEveryPair(f *testing.F) {
	f.Add("quay.io quay.io/team R.io:5000", "Quay.IO/v2/ quay.io/v2/team quay.io/team2 r.io:5000/a")
	f.Add("docker.io *.corp.example [::1]:5000/a", "*.io docker.io/v1/a docker.io/team eu.corp.example [::1]:5000/v2/a")
	f.Add("a*.example/x r.io/v1/a", "*b.example/x a*.example r.io/a r.io*/a")
	f.Fuzz(func(t *testing.T, platformKeys, additionalKeys string) {
		platform, additional := configOf(t, platformKeys, "platform"), configOf(t, additionalKeys, "additional")
		want := map[scope]entry{}
		for s, e := range additional.entries {
			if !slices.ContainsFunc(kubeletKeys(s, e), func(key kubeletKey) bool { return slices.ContainsFunc(platform.kubeletKeys(), key.displaces) }) {
				want[s] = e
			}
		}
		maps.Copy(want, platform.entries)

		merged, warnings := Merge(platform, additional)
		require.Equal(t, want, merged.entries)
		require.Equal(t, len(want) < len(platform.entries)+len(additional.entries), len(warnings) > 0)
		again, _ := Merge(platform, merged)
		require.Equal(t, merged.entries, again.entries)
	})
}
