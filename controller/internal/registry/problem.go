package registry

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"syscall"

	"github.com/google/go-containerregistry/pkg/v1/remote/transport"

	"bootlace/controller/api/v1alpha1"
)

// problemError is a cause that a status may quote. It holds no text of the registry's.
type problemError string

func (e problemError) Error() string { return string(e) }

const (
	errPlainHTTP   problemError = "the registry uses plain HTTP, which needs its host in the chart value registry.insecure, or --allow-insecure-registry"
	errWrongDigest problemError = "the registry's manifest does not match its digest"
	errEmptyIndex  problemError = "the index has no Linux image"
	errNotManifest problemError = "the registry's answer is not an OCI or Docker v2 manifest"
)

// explain describes a failure for a pool's status. It chooses among fixed phrases and
// quotes neither the error nor the registry: those hold ports, times and request
// IDs that would make the status churn, and at worst a token.
func explain(err error, request Request, signedIn bool) string {
	if refusal, ok := errors.AsType[*transport.Error](err); ok {
		return statusCause(refusal.StatusCode, !request.Credentials.IsZero(), signedIn)
	}
	own, _ := errors.AsType[problemError](err)
	// go-containerregistry has no error type for a token service that it refuses.
	const unknown = "the registry, or its token service, gave an answer that is not understood; " +
		"a token service (its realm) must use HTTPS, and be at no private IP address other than the registry's"
	return cmp.Or(proxyCause(err), connectionCause(err), string(own), unknown)
}

// classify says whether a failure may pass.
func classify(err error) v1alpha1.RegistryFault {
	atProxy, _ := errors.AsType[proxyRefusalError](err)
	code := int(atProxy)
	if refusal, ok := errors.AsType[*transport.Error](err); ok {
		if code = refusal.StatusCode; code == http.StatusUnauthorized || code == http.StatusForbidden {
			return v1alpha1.FaultRefused
		}
	}
	name, _ := errors.AsType[*net.DNSError](err)
	operation, _ := errors.AsType[*net.OpError](err)
	switch {
	case code >= http.StatusInternalServerError, code == http.StatusTooManyRequests, code == http.StatusRequestTimeout:
		return v1alpha1.FaultPassing
	case code != 0, name != nil && name.IsNotFound, operation != nil && operation.Op == "remote error",
		is[*tls.CertificateVerificationError](err), is[tls.RecordHeaderError](err):
		return v1alpha1.FaultLasting
	case operation != nil, errors.Is(err, context.DeadlineExceeded), errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF):
		return v1alpha1.FaultPassing
	default:
		return v1alpha1.FaultLasting
	}
}

func statusCause(code int, hasSecret, signedIn bool) string {
	answered := strings.TrimSpace(fmt.Sprintf("the registry answers %d %s", code, http.StatusText(code)))
	switch {
	case code == http.StatusNotFound:
		return answered + ": no such repository or tag"
	case code == http.StatusProxyAuthRequired:
		return proxyRefusalError(code).Error()
	case code != http.StatusUnauthorized && code != http.StatusForbidden:
		return answered
	case signedIn:
		return answered + ": the pull secret's credentials are wrong or give no access to this repository"
	case hasSecret:
		return answered + ", and the pull secret has no entry for this repository"
	default:
		return answered + ", and the pool has no credentials; set pullSecretRef"
	}
}

// proxyRefusalError is the status with which a proxy declined to connect.
type proxyRefusalError int

func (code proxyRefusalError) Error() string {
	answered := strings.TrimSpace(fmt.Sprintf("the proxy answers %d %s", code, http.StatusText(int(code))))
	if code == http.StatusProxyAuthRequired {
		return answered + ": the user and password in its URL are wrong or missing"
	}
	return answered
}

func proxyCause(err error) string {
	if refusal, ok := errors.AsType[proxyRefusalError](err); ok {
		return refusal.Error()
	}
	operation, ok := errors.AsType[*net.OpError](err)
	switch {
	case !ok:
		return ""
	case strings.HasPrefix(operation.Op, "socks"):
		return "the proxy does not connect to the registry"
	case operation.Op != "proxyconnect":
		return ""
	case is[*tls.CertificateVerificationError](operation):
		return "the proxy's certificate is not trusted; if its CA is private, give that in the chart value trustedCA"
	}
	return "the proxy cannot be reached"
}

func connectionCause(err error) string {
	operation, _ := errors.AsType[*net.OpError](err)
	invalid, _ := errors.AsType[x509.CertificateInvalidError](err)
	switch {
	case is[x509.UnknownAuthorityError](err):
		return "the registry's certificate is signed by an unknown authority; give its CA in the chart value trustedCA"
	case is[x509.HostnameError](err):
		return "the registry's certificate is for another host name"
	case invalid.Reason == x509.Expired:
		return "the registry's certificate has expired or is not yet valid"
	case is[*tls.CertificateVerificationError](err):
		return "the registry's certificate is not valid"
	case is[tls.RecordHeaderError](err):
		return errPlainHTTP.Error()
	case operation != nil && operation.Op == "remote error":
		return "the registry refuses the TLS handshake"
	case is[*net.DNSError](err):
		return "the name of the registry, or of its token service, does not resolve"
	case errors.Is(err, context.DeadlineExceeded):
		return "the registry does not answer in time"
	case errors.Is(err, syscall.ECONNREFUSED):
		return "the registry refuses the connection"
	case operation != nil, errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF):
		return "the connection to the registry fails"
	case is[*http.MaxBytesError](err):
		return fmt.Sprintf("the registry's answer is larger than %d MiB", maxResponseSize>>20)
	}
	return ""
}

func is[E error](err error) bool {
	_, ok := errors.AsType[E](err)
	return ok
}
