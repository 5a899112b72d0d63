package kube

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	kjson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/client-go/rest"
)

const (
	jsonType      = "application/json"
	maxErrorBytes = 1 << 20
	// maxResends is how often a call is sent again when the API server has turned it away unread.
	maxResends = 3
)

// call is one request. Without a resource, it is for path.
type call struct {
	method, path         string
	resource             resource
	namespace, name, sub string
	query                url.Values
	header               http.Header
	body                 []byte
	// app is whom the call is counted for.
	app string
	// gate lets the call change the cluster. It is asked at the last moment, after any wait for a place.
	gate func() error
	// warnings, if set, is given the Warning headers of the reply.
	warnings *[]string
}

func (r call) url(base *url.URL) (string, error) {
	parts := []string{r.path}
	if r.path == "" {
		parts = []string{"apis", r.resource.Group, r.resource.Version}
		if r.resource.Group == "" {
			parts = []string{"api", r.resource.Version}
		}
		if r.namespace != "" && r.resource.namespaced {
			parts = append(parts, "namespaces", url.PathEscape(r.namespace))
		}
		parts = append(parts, r.resource.plural, url.PathEscape(r.name), r.sub)
	}
	for _, name := range []string{r.namespace, r.name} {
		if problems := rest.IsValidPathSegmentName(name); len(problems) > 0 {
			return "", apierrors.NewBadRequest(fmt.Sprintf("the name %q %s", name, problems[0]))
		}
	}
	target := base.JoinPath(parts...)
	target.RawQuery = r.query.Encode()
	return target.String(), nil
}

func (r call) verb() string {
	switch {
	case r.query.Has("watch"):
		return "Watch"
	case r.method == http.MethodGet && r.name == "":
		return "List"
	}
	return map[string]string{
		http.MethodGet: "Get", http.MethodPost: "Create", http.MethodPut: "Update", http.MethodPatch: "Patch", http.MethodDelete: "Delete",
	}[r.method]
}

// send returns a reply with a code below 300, or 304. An answer with another code is an *apierrors.StatusError.
func (c *Client) send(ctx context.Context, r call) (*http.Response, error) {
	target, err := r.url(c.base)
	if err != nil {
		return nil, err
	}
	req, err := http.NewRequestWithContext(ctx, r.method, target, bytes.NewReader(r.body))
	if err != nil {
		return nil, err
	}
	req.Header.Set("Accept", jsonType)
	for key, values := range r.header {
		req.Header[key] = values
	}
	client := c.reader
	if r.gate != nil {
		client = c.writer
	}
	resp, err := client.Do(req)
	if c.onReply != nil {
		c.onReply(r, resp)
	}
	if resp != nil && r.warnings != nil {
		*r.warnings = resp.Header.Values("Warning")
	}
	if failure, ok := errors.AsType[*url.Error](err); ok {
		return nil, failure.Err // Without the URL, the same fault reads the same for every call.
	}
	if err != nil || resp.StatusCode < http.StatusMultipleChoices || resp.StatusCode == http.StatusNotModified {
		return resp, err
	}
	defer resp.Body.Close()
	return nil, answerOf(resp)
}

func (c *Cluster) count(r call, resp *http.Response) {
	if c.config.OnRequest == nil || r.path != "" {
		return
	}
	request := Request{App: r.app, Verb: r.verb(), Kind: r.resource.Kind, Namespace: r.namespace, DryRun: r.query.Has("dryRun")}
	if resp != nil {
		request.Code = resp.StatusCode
	}
	c.config.OnRequest(request)
}

func answerOf(resp *http.Response) error {
	body, err := io.ReadAll(io.LimitReader(resp.Body, maxErrorBytes))
	if err != nil {
		return err
	}
	var status metav1.Status
	if json.Unmarshal(body, &status) == nil && status.Kind == "Status" && status.Code != 0 {
		return &apierrors.StatusError{ErrStatus: status}
	}
	answer := apierrors.NewGenericServerResponse(resp.StatusCode, resp.Request.Method, schema.GroupResource{}, "", "", 0, false)
	answer.ErrStatus.Message = strings.TrimSuffix(resp.Status+": "+shorten(strings.TrimSpace(string(body))), ": ")
	return answer
}

// statusOf returns the API server's answer in err. Its code is 0 when there was none.
func statusOf(err error) metav1.Status {
	if answer, ok := errors.AsType[*apierrors.StatusError](err); ok {
		return answer.ErrStatus
	}
	return metav1.Status{}
}

// open sends a call whose reply is a stream. It takes no place in a lane, and its deadline is the caller's.
func (c *Cluster) open(ctx context.Context, r call) (io.ReadCloser, error) {
	if err := c.usable(); err != nil {
		return nil, err
	}
	resp, err := c.client.send(ctx, r)
	if err != nil {
		return nil, c.explain(ctx, err)
	}
	return resp.Body, nil
}

// do sends a call within its lanes and its deadline, and has read take the reply.
func (c *Cluster) do(ctx context.Context, r call, read func(io.Reader) error) error {
	turnedAway := func(err error) bool { return isTurnedAway(err) && c.usable() == nil }
	return resend(ctx, c.timing, turnedAway, func() error { return c.attempt(ctx, r, read) })
}

// isTurnedAway reports a request that the API server did not read. A 401 makes the transport fetch a new token, if it has a way to.
func isTurnedAway(err error) bool {
	return apierrors.IsTooManyRequests(err) || apierrors.IsUnauthorized(err)
}

func resend(ctx context.Context, t timing, turnedAway func(error) bool, send func() error) error {
	for resends := 0; ; resends++ {
		err := send()
		if !turnedAway(err) || resends == maxResends {
			return err
		}
		seconds, _ := apierrors.SuggestsClientDelay(err)
		pause(ctx, max(t.backoff(resends), min(time.Duration(seconds)*time.Second, t.maxPause)), nil)
	}
}

// caller is a Client or a Cluster.
type caller interface {
	do(ctx context.Context, r call, read func(io.Reader) error) error
}

func (c *Cluster) attempt(ctx context.Context, r call, read func(io.Reader) error) error {
	if err := c.usable(); err != nil {
		return err
	}
	leave, err := c.lanes.enter(ctx, r.resource.GroupKind(), r.namespace, r.method != http.MethodGet)
	if err != nil {
		return err
	}
	defer leave()
	if err := c.usable(); err != nil {
		return err
	}
	if r.gate != nil {
		if err := r.gate(); err != nil {
			return err
		}
	}
	timed, cancel := context.WithTimeout(ctx, c.timing.call)
	defer cancel()
	resp, err := c.client.send(timed, r)
	if err == nil {
		defer resp.Body.Close()
		err = read(resp.Body)
	}
	if err != nil && timed.Err() != nil {
		err = fmt.Errorf("no answer about %s within %s", cmp.Or(r.resource.plural, r.path), c.timing.call)
	}
	return c.explain(ctx, err)
}

// readObject sends a call whose reply is one object.
func readObject(ctx context.Context, c caller, r call) (*unstructured.Unstructured, error) {
	obj := &unstructured.Unstructured{}
	err := c.do(ctx, r, func(body io.Reader) error {
		data, err := io.ReadAll(body)
		if err != nil {
			return err
		}
		return kjson.Unmarshal(data, &obj.Object)
	})
	if err != nil {
		return nil, err
	}
	return obj, nil
}
