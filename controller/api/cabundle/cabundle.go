// Package cabundle cleans a file of CA certificates, and names the ConfigMap
// through which the result travels from the controller to the daemons.
package cabundle

import (
	"bytes"
	"crypto/x509"
	"encoding/base64"
	"encoding/pem"
	"errors"
	"fmt"
	"regexp"
)

const (
	// ConfigMapName is the ConfigMap, in the daemon's namespace, with the cleaned bundle.
	ConfigMapName = "bootc-trusted-ca"
	// Key is the bundle's key in it. The key is absent while there is no certificate.
	Key = "ca-bundle.crt"
	// MountPath is where the daemon's pod has that ConfigMap.
	MountPath = "/var/run/bootc-trusted-ca"
	// MaxSize is the most bytes that Parse reads or returns: what a ConfigMap can hold.
	MaxSize = 1 << 20
)

const (
	certificateLabel = "CERTIFICATE"
	maxWarnings      = 10
)

var (
	// Markers are found anywhere in a line: encoding/pem silently skips those
	// after a byte order mark, an indent, or the END of a file joined by cat.
	marker     = regexp.MustCompile(`-----(BEGIN|END) ([A-Z0-9 #.]{1,40})-----`)
	privateKey = regexp.MustCompile(`(BEGIN|END) [A-Z0-9 ]*PRIVATE KEY`)
)

// Parse returns the certificates in data as plain PEM, in their order and without
// duplicates or any other text. Each block that is left out has a warning. Blank
// data gives an empty bundle. A private key is an error, and so is other data
// without a usable certificate.
func Parse(data []byte) (bundle []byte, warnings []string, err error) {
	if len(data) > MaxSize {
		return nil, nil, fmt.Errorf("the bundle has %d bytes, and the limit is %d", len(data), MaxSize)
	}
	data = bytes.ReplaceAll(data, []byte("\ufeff"), nil)
	if len(bytes.TrimSpace(data)) == 0 {
		return nil, nil, nil
	}
	if at := privateKey.FindIndex(data); at != nil {
		line := 1 + bytes.Count(data[:at[0]], []byte("\n"))
		return nil, nil, fmt.Errorf("line %d has a private key; remove it, since the bundle goes to every node", line)
	}
	seen := map[string]bool{}
	for _, b := range split(data) {
		der, err := b.certificate()
		if err != nil {
			warnings = append(warnings, fmt.Sprintf("the block at line %d is left out: %v", b.line, err))
		} else if !seen[string(der)] {
			seen[string(der)] = true
			bundle = append(bundle, pem.EncodeToMemory(&pem.Block{Type: certificateLabel, Bytes: der})...)
		}
	}
	switch {
	case len(bundle) == 0 && len(warnings) > 0:
		return nil, nil, fmt.Errorf("the bundle has no usable certificate: %s", warnings[0])
	case len(bundle) == 0:
		return nil, nil, errors.New("the bundle has no -----BEGIN CERTIFICATE----- line; it must be PEM text in UTF-8, not DER or base64-encoded again. " +
			"Convert DER with openssl x509 -inform DER -in FILE, or a .p7b with openssl pkcs7 -inform DER -print_certs -in FILE")
	case len(bundle) > MaxSize:
		return nil, nil, fmt.Errorf("the certificates take %d bytes in lines of 64 characters, and the limit is %d", len(bundle), MaxSize)
	}
	if extra := len(warnings) - maxWarnings; extra > 0 {
		warnings = append(warnings[:maxWarnings], fmt.Sprintf("and %d more blocks are left out", extra))
	}
	return bundle, warnings, nil
}

// block is the text between two markers, or a marker that lacks its partner.
type block struct {
	line     int
	label    string
	body     []byte
	complete bool
}

func split(data []byte) []block {
	var blocks []block
	line, previousEnd, open := 1, 0, false
	for _, at := range marker.FindAllSubmatchIndex(data, -1) {
		between := data[previousEnd:at[0]]
		line += bytes.Count(between, []byte("\n"))
		begins, label := string(data[at[2]:at[3]]) == "BEGIN", string(data[at[4]:at[5]])
		if open && !begins {
			last := &blocks[len(blocks)-1]
			last.body, last.complete = between, last.label == label
		} else {
			blocks = append(blocks, block{line: line, label: label})
		}
		previousEnd, open = at[1], begins
	}
	return blocks
}

func (b block) certificate() ([]byte, error) {
	switch {
	case b.label == "TRUSTED CERTIFICATE":
		return nil, errors.New("it is a TRUSTED CERTIFICATE; convert it with openssl x509 -in FILE")
	case b.label == "PKCS7", b.label == "PKCS #7 SIGNED DATA", b.label == "CMS":
		return nil, errors.New("it is a PKCS#7 bundle; convert it with openssl pkcs7 -print_certs -in FILE")
	case b.label != certificateLabel:
		return nil, fmt.Errorf("it is a %s, not a certificate", b.label)
	case !b.complete:
		return nil, errors.New("its BEGIN or END line is missing")
	}
	der, err := base64.StdEncoding.AppendDecode(nil, bytes.Join(bytes.Fields(b.body), nil))
	if err != nil {
		return nil, errors.New("it is not valid base64")
	}
	if _, err := x509.ParseCertificate(der); err != nil {
		return nil, fmt.Errorf("it is not a valid certificate (%.100q)", err.Error())
	}
	return der, nil
}
