package generators

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"headway/syncer/backoff"
	"headway/syncer/internal/config/settings"
	"headway/syncer/internal/credentials"
	"headway/syncer/internal/source"
	"headway/syncer/model"
)

const (
	defaultRequeue = 30 * time.Minute
	requestTimeout = 30 * time.Second
	maxReply       = 32 << 20
)

var callBackoff = backoff.Policy{First: 2 * time.Second, Limit: 3 * time.Minute}

// answer is what a server last said to one question.
type answer struct {
	objects []map[string]any
	err     error
	// expires is zero for an answer that is kept until the set changes or is refreshed.
	expires  time.Time
	failures int
}

// ask calls a server only when its last answer to this question has run out, since a set
// is expanded far more often than an API's rate limit allows.
func (r *run) ask(question any, requeueSeconds *int64, call func() ([]map[string]any, error)) ([]params, error) {
	key, err := json.Marshal(question)
	if err != nil {
		return nil, err
	}
	a := r.used[string(key)]
	if a == nil {
		a = renew(r.known[string(key)], requeueSeconds, call)
		r.used[string(key)] = a
	}
	if !a.expires.IsZero() {
		r.runAgainBy(a.expires)
	}
	results := make([]params, len(a.objects))
	for i, object := range a.objects {
		results[i] = r.shape(overlay(object, nil))
	}
	return results, a.err
}

func renew(last *answer, requeueSeconds *int64, call func() ([]map[string]any, error)) *answer {
	if last != nil && (last.expires.IsZero() || time.Now().Before(last.expires)) {
		return last
	}
	a := &answer{}
	a.objects, a.err = call()
	switch limit, limited := errors.AsType[*rateLimitError](a.err); {
	case limited:
		a.expires = limit.until
	case a.err != nil:
		a.failures = 1
		if last != nil {
			a.failures += last.failures
		}
		a.expires = time.Now().Add(callBackoff.After(a.failures))
	case requeueSeconds == nil:
		a.expires = time.Now().Add(defaultRequeue)
	case *requeueSeconds > 0:
		a.expires = time.Now().Add(seconds(*requeueSeconds))
	}
	return a
}

func seconds(count int64) time.Duration { return time.Duration(min(count, 1<<31)) * time.Second }

// server is an HTTP API that speaks JSON.
type server struct {
	// name is how messages call it, such as "GitHub".
	name    string
	token   credentials.Token
	paging  paging
	tls     *tls.Config
	timeout time.Duration
}

// call decodes the reply into reply, and returns its headers. Anything but a whole 200 reply is an error.
func (s server) call(ctx context.Context, method, address string, body io.Reader, reply any) (http.Header, error) {
	request, err := http.NewRequestWithContext(ctx, method, address, body)
	if err != nil || request.URL.Host == "" {
		return nil, fmt.Errorf("the address of %s is not a URL such as https://host/path", s.name)
	}
	request.Header.Set("Accept", "application/json")
	request.Header.Set("Content-Type", "application/json")
	s.token.Authorize(request)
	header, err := s.send(request, reply)
	if err != nil {
		return nil, &model.Fault{Kind: model.FaultService, Subject: s.name + " at " + request.URL.Host, Err: err}
	}
	return header, nil
}

func (s server) send(request *http.Request, reply any) (http.Header, error) {
	response, err := s.do(request)
	if err != nil {
		return nil, err
	}
	defer func() { _ = response.Body.Close() }()
	data, err := io.ReadAll(io.LimitReader(response.Body, maxReply+1))
	switch {
	case err != nil:
		return nil, fmt.Errorf("the reply broke off: %w", err)
	case len(data) > maxReply:
		return nil, fmt.Errorf("the reply is larger than %d MiB", maxReply>>20)
	case response.StatusCode != http.StatusOK:
		return nil, refusal(response.StatusCode, data)
	}
	if err := unmarshal(data, reply); err != nil {
		return nil, fmt.Errorf("the reply is not the JSON that was expected: %w", plainText(err))
	}
	return response.Header, nil
}

// do returns only a success.
func (s server) do(request *http.Request) (*http.Response, error) {
	client := &http.Client{
		Transport:     &http.Transport{Proxy: http.ProxyFromEnvironment, TLSClientConfig: s.tls, DisableKeepAlives: true},
		CheckRedirect: stayOnHost,
		Timeout:       s.timeout,
	}
	request.Header.Set("User-Agent", "headway")
	response, err := client.Do(request)
	if failed, ok := errors.AsType[*url.Error](err); ok {
		return nil, failed.Err // Without the URL, which may hold a password.
	} else if err != nil || response.StatusCode/100 == 2 {
		return response, err
	}
	defer func() { _ = response.Body.Close() }()
	if until, limited := source.RateLimit(response, time.Now()); limited {
		return nil, &rateLimitError{until: cmp.Or(until, time.Now().Add(time.Minute))}
	}
	data, _ := io.ReadAll(io.LimitReader(response.Body, 64<<10)) // The status says enough.
	return nil, refusal(response.StatusCode, data)
}

// stayOnHost follows a renamed repository, but takes the token to no other host, port or scheme.
func stayOnHost(next *http.Request, via []*http.Request) error {
	if first := via[0].URL; next.URL.Scheme != first.Scheme || next.URL.Host != first.Host {
		return fmt.Errorf("it redirects to %s://%s, which is not followed. Name that address in the ApplicationSet", next.URL.Scheme, next.URL.Host)
	}
	if len(via) > 5 {
		return errors.New("it redirects too often")
	}
	return nil
}

type statusError struct {
	code    int
	message string
}

func (e *statusError) Error() string {
	text := fmt.Sprintf("it answers %d %s", e.code, http.StatusText(e.code))
	if e.message != "" {
		text += " (" + cut(e.message, 200) + ")"
	}
	switch e.code {
	case http.StatusUnauthorized, http.StatusForbidden:
		return text + ". Check the token and its permissions"
	case http.StatusNotFound:
		return text + ". Check the address, and that the token may see it"
	}
	return text
}

type rateLimitError struct{ until time.Time }

func (e *rateLimitError) Error() string {
	return "its rate limit is used up until " + e.until.UTC().Format(time.TimeOnly) + " UTC. Give the generator a token, or a longer requeueAfterSeconds"
}

func refusal(code int, body []byte) error {
	var reply struct {
		Message string `json:"message"`
	}
	_ = json.Unmarshal(body, &reply) // A proxy's error page has no message to show.
	return &statusError{code: code, message: reply.Message}
}

type secretRef struct {
	SecretName string `json:"secretName"`
	Key        string `json:"key"`
}

// token reads a tokenRef, from the set's own namespace.
func (r *run) token(ctx context.Context, ref *secretRef) (string, error) {
	if ref == nil {
		return "", nil
	}
	secret, err := r.env.own().Secret(ctx, ref.SecretName)
	if err != nil {
		return "", fmt.Errorf("read the token: %w", err)
	}
	if r.env.Params.StrictTokenRefs && secret.Labels[settings.LabelSecretType] != "scm-creds" {
		err := fmt.Errorf("the Secret %s needs the label %s: scm-creds, as tokenRefs are strict in %s", ref.SecretName, settings.LabelSecretType, settings.ParamsName)
		return "", model.WithHeadline(err, "secret %s/%s is not a valid SCM creds secret", r.set.Namespace, ref.SecretName)
	}
	return tokenIn(secret, ref)
}

func tokenIn(secret *corev1.Secret, ref *secretRef) (string, error) {
	token := strings.TrimSpace(string(secret.Data[ref.Key]))
	if token == "" {
		return "", fmt.Errorf("the Secret %s has no token under the key %q", ref.SecretName, ref.Key)
	}
	return token, nil
}

type configMapRef struct {
	ConfigMapName string `json:"configMapName"`
	Key           string `json:"key"`
}

func (r *run) authorities(ctx context.Context, ref *configMapRef) (*x509.CertPool, error) {
	config, err := r.env.own().ConfigMap(ctx, ref.ConfigMapName)
	if err != nil {
		return nil, fmt.Errorf("read caRef: %w", err)
	}
	pool := x509.NewCertPool()
	if !pool.AppendCertsFromPEM([]byte(config.Data[ref.Key])) {
		return nil, fmt.Errorf("the ConfigMap %s has no PEM certificate under the key %q", ref.ConfigMapName, ref.Key)
	}
	return pool, nil
}
