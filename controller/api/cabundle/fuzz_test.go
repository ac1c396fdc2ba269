package cabundle

import (
	"bytes"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// trusted returns the certificates that a Go program would take from data, as bootc's skopeo does.
func trusted(data []byte) (certificates []string) {
	for block, rest := pem.Decode(data); block != nil; block, rest = pem.Decode(rest) {
		if _, err := x509.ParseCertificate(block.Bytes); err == nil && block.Type == certificateLabel && len(block.Headers) == 0 {
			certificates = append(certificates, string(pem.EncodeToMemory(block)))
		}
	}
	return certificates
}

func FuzzCleaningLosesNoCertificateAndKeepsNothingElse(f *testing.F) {
	good, key := newCA(f)
	other, _ := newCA(f)
	for _, seed := range []string{good, good + other + good, good + key, good[:90] + other, good[30:] + other, "# A\r\n" + strings.ReplaceAll(good, "\n", "\r\n")} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, input []byte) {
		bundle, _, err := Parse(input)
		if err != nil && strings.Contains(err.Error(), "private key") {
			require.Empty(t, bundle)
			return
		}
		kept := trusted(bundle)
		require.Subset(t, kept, trusted(input))
		require.Equal(t, strings.Join(kept, ""), string(bundle))

		again, warnings, err := Parse(bytes.Repeat(bundle, 2))
		require.NoError(t, err)
		require.Equal(t, bundle, again)
		require.Empty(t, warnings)
	})
}

func FuzzAPrivateKeyIsRefusedAndNotQuoted(f *testing.F) {
	good, key := newCA(f)
	f.Add(good, "")
	f.Add(good[:90], good)
	f.Add("\ufeff  ", "-----END CERTIFICATE-----")
	f.Fuzz(func(t *testing.T, before, after string) {
		bundle, warnings, err := Parse([]byte(before + key + after))
		require.Error(t, err)
		require.Empty(t, bundle)
		require.NotContains(t, fmt.Sprint(warnings, err), strings.Split(key, "\n")[1][:16])
	})
}
