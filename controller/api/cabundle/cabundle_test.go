package cabundle

import (
	"bytes"
	"encoding/base64"
	"encoding/pem"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"bootlace/tests/framework/fixtures/pki"
)

func newCA(t require.TestingT) (certificate, key string) {
	ca, err := pki.NewCA("test")
	require.NoError(t, err)
	return string(ca.CertPEM), string(ca.KeyPEM)
}

func derOf(certificate string) []byte {
	block, _ := pem.Decode([]byte(certificate))
	return block.Bytes
}

// withNegativeSerial sets the sign bit of the integer that follows the version field.
func withNegativeSerial(certificate string) string {
	der, version := derOf(certificate), []byte{0xa0, 3, 2, 1, 2}
	der[bytes.Index(der, version)+len(version)+2] = 0x80
	return string(pem.EncodeToMemory(&pem.Block{Type: certificateLabel, Bytes: der}))
}

func TestLossesAreReported(t *testing.T) {
	good, _ := newCA(t)
	other, _ := newCA(t)
	for _, test := range []struct{ bad, want string }{
		{strings.Replace(other, "MII", "M?I", 1), "not valid base64"},
		{strings.Replace(other, "MII", "AAA", 1), "not a valid certificate"},
		{withNegativeSerial(other), "negative serial"},
		{strings.ReplaceAll(other, "CERTIFICATE", "TRUSTED CERTIFICATE"), "openssl x509"},
		{strings.ReplaceAll(other, "CERTIFICATE", "X509 CRL"), "X509 CRL"},
		{other[:100], "line is missing"},
		{other[1:], "line is missing"},
	} {
		bundle, warnings, err := Parse([]byte(test.bad + good))
		require.NoError(t, err)
		assert.Equal(t, good, string(bundle))
		require.Len(t, warnings, 1)
		assert.Contains(t, warnings[0], test.want)

		_, _, err = Parse([]byte(test.bad))
		assert.ErrorContains(t, err, test.want)
	}
}

func TestMistakesAreNamed(t *testing.T) {
	good, key := newCA(t)
	for want, input := range map[string]string{
		"private key":    good + key,
		"line 2":         "\n-----BEGIN OPENSSH PRIVATE KEY-----\n" + good,
		"in UTF-8":       "\xff\xfe" + strings.Join(strings.Split(good, ""), "\x00"),
		"DER":            string(derOf(good)),
		"base64-encoded": base64.StdEncoding.EncodeToString([]byte(good)),
		"no -----BEGIN":  "/etc/ssl/ca.crt",
		"limit":          strings.Repeat(" ", MaxSize+1),
	} {
		bundle, _, err := Parse([]byte(input))
		assert.ErrorContains(t, err, want)
		assert.Empty(t, bundle)
	}
}

func TestABlankFileIsAnEmptyBundle(t *testing.T) {
	bundle, _, err := Parse([]byte("\ufeff\r\n"))
	require.NoError(t, err)
	assert.Empty(t, bundle)
}

func TestLayoutAndRepeatsDoNotMatter(t *testing.T) {
	a, _ := newCA(t)
	b, _ := newCA(t)
	rapid.Check(t, func(t *rapid.T) {
		var input strings.Builder
		for _, certificate := range []string{a, b, a} {
			input.WriteString(rapid.SampledFrom([]string{"", "\n", "\ufeff", "  ", "\n# Issuer: é\n"}).Draw(t, "before"))
			input.WriteString(strings.ReplaceAll(strings.TrimSpace(certificate), "\n", rapid.SampledFrom([]string{"\n", "\r\n", "\n\t", " "}).Draw(t, "newline")))
		}
		bundle, warnings, err := Parse([]byte(input.String()))
		require.NoError(t, err)
		assert.Equal(t, a+b, string(bundle))
		assert.Empty(t, warnings)
	})
}
