package bootc

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"

	"github.com/stretchr/testify/require"

	"bootlace/daemon/decide"
)

// printed returns a document that stands for status.
func printed(t *testing.T, status decide.BootcStatus) []byte {
	entry := func(e *decide.BootcEntry) string {
		if e == nil {
			return "null"
		}
		var d entryDocument
		d.Image.Image.Image, d.Image.ImageDigest, d.Image.Version = e.Image, e.ImageDigest, e.Version
		d.Image.Image.Signature = json.RawMessage([]string{`null`, `"containerPolicy"`, `{"ostreeRemote":"r"}`}[e.Signature])
		d.Incompatible, d.SoftRebootCapable, d.DownloadOnly, d.Composefs.Verity = e.Incompatible, e.CanSoftReboot, e.Locked, e.ComposefsVerity
		text, err := json.MarshalIndent(d, "", "  ")
		require.NoError(t, err)
		return string(text)
	}
	return []byte(document(fmt.Sprintf(`"booted":%s,"staged":%s,"rollback":%s,"rollbackQueued":%t`,
		entry(status.Booted), entry(status.Staged), entry(status.Rollback), status.RollbackQueued)))
}

func FuzzAStatusIsReadWholeOrNotAtAll(f *testing.F) {
	const image = `"image":{"image":{"image":"r.example/os:2","signature":"containerPolicy"},"imageDigest":"sha256:a","version":"2"}`
	f.Add(document(`"booted":{`+image+`},"staged":{`+image+`,"downloadOnly":true,"softRebootCapable":true},"rollbackQueued":true`), "Waiting for {the} lock...", uint(90))
	f.Add("\n "+document(`"booted":{"incompatible":true,"composefs":{"verity":"a"}},"rollback":{}`)+"\r\n", "", uint(1))
	f.Add(`{"kind":"Other"}`, "\xff", uint(0))
	f.Fuzz(func(t *testing.T, output, notice string, cut uint) {
		status, err := ParseStatus([]byte(output))
		if err != nil {
			require.Zero(t, status)
			return
		}
		whole := printed(t, status)
		again, err := ParseStatus(whole)
		require.NoError(t, err)
		require.Equal(t, status, again)

		_, err = ParseStatus(whole[:cut%uint(len(whole))])
		require.Error(t, err, "a torn document must not pass for a host with empty slots")

		afterNotice, err := ParseStatus([]byte("notice: " + strings.ReplaceAll(notice, "\n", "\nnotice: ") + "\n" + output))
		require.NoError(t, err)
		require.Equal(t, status, afterNotice)
	})
}

func FuzzProgressIsInRangeAndNeverFromATornLine(f *testing.F) {
	f.Add(`{"type":"ProgressBytes","task":"pulling","bytes":5,"bytesTotal":9,"subtasks":[{"bytes":7}]}`, uint(50))
	f.Add(`{"type":"ProgressBytes","bytes":10,"bytesTotal":9}`+"\n", uint(0))
	f.Add(`{"type":"ProgressSteps","steps":1}`, uint(0))
	f.Add(`{"type":"ProgressBytes","bytes":-1,"bytesTotal":1e99}`, uint(0))
	f.Fuzz(func(t *testing.T, line string, cut uint) {
		progress, ok := ParseProgress([]byte(line))
		if progress == nil {
			return
		}
		require.True(t, ok)
		require.True(t, 0 <= progress.Bytes && progress.Bytes <= progress.TotalBytes && progress.TotalBytes > 0, "%+v", progress)
		again, _ := ParseProgress(fmt.Appendf(nil, `{"type":"ProgressBytes","bytes":%d,"bytesTotal":%d}`, progress.Bytes, progress.TotalBytes))
		require.Equal(t, progress, again)

		line = strings.TrimSpace(line)
		_, ok = ParseProgress([]byte(line[:cut%uint(len(line))]))
		require.False(t, ok)
	})
}

func FuzzFeaturesAreTheFlagsInTheHelp(f *testing.F) {
	f.Add("Usage: bootc upgrade [OPTIONS]\n      ", "\n          Download and stage the update", "-kernel")
	f.Add("\x1b[1m", "\x1b[0m <MODE>", "s")
	f.Fuzz(func(t *testing.T, before, after, suffix string) {
		if text := before + " " + after + " " + suffix; strings.Contains(text, "--download-only") || strings.Contains(text, "--soft-reboot") {
			t.Skip("the help has the flags anyway")
		}
		help := func(flag string) []byte { return []byte(before + " " + flag + " " + after) }
		locks, softReboots := help("--download-only"), help("--soft-reboot="+suffix)
		require.Equal(t, decide.BootcFeatures{SwitchLocked: true, SoftReboot: true}, parseHelp(locks, softReboots, false))
		require.Equal(t, decide.BootcFeatures{ShowsLock: true, UpgradeLock: true}, parseHelp(softReboots, locks, false))
		require.Equal(t, decide.BootcFeatures{ShowsLock: true}, parseHelp(nil, append(locks, softReboots...), true))

		others := help("--download-only-" + suffix + " --soft-reboots" + suffix)
		require.Zero(t, parseHelp(others, others, false))
	})
}

func FuzzAnExplanationIsOneShortLineWithNoSecret(f *testing.F) {
	const secret = "correct horse"
	f.Add("warning: x\nerror: Fetching: failed to invoke method OpenImage: unauthorized: " + secret + "\n")
	f.Add("error: GET https://u:" + secret + "@r.example/?a=b: Bearer abcdefghij== \xff\u202e" + strings.Repeat("é", maxMessage))
	f.Add("error: corr\x1b[0mect horse")
	f.Add("error: correct\n\thorse")
	f.Fuzz(func(t *testing.T, stderr string) {
		got := Explain(errors.New(stderr), []string{secret})
		require.NotContains(t, got, secret)
		require.True(t, utf8.ValidString(got))
		require.LessOrEqual(t, utf8.RuneCountInString(got), maxMessage)
		require.False(t, strings.ContainsFunc(got, func(r rune) bool { return !unicode.IsPrint(r) }), "%q", got)
	})
}
