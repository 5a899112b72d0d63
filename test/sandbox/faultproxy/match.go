package faultproxy

import (
	"net/http"
	"slices"
	"strings"
)

// Request is a request to the proxy. The fields after Query are set for Kubernetes' API paths.
type Request struct {
	Method, Path, Query string

	Verb        string // get, list, watch, create, update, patch or delete
	Resource    string // plural and in lower case, such as "secrets"
	Subresource string
	Namespace   string
	Name        string
	DryRun      bool
}

func parse(r *http.Request) Request {
	query := r.URL.Query()
	req := Request{Method: r.Method, Path: r.URL.Path, Query: r.URL.RawQuery, DryRun: query.Has("dryRun")}
	parts := strings.Split(strings.Trim(r.URL.Path, "/"), "/")
	prefix := map[string]int{"api": 2, "apis": 3}[parts[0]]
	if prefix == 0 || len(parts) <= prefix {
		return req
	}
	parts = parts[prefix:]
	if len(parts) > 2 && parts[0] == "namespaces" && parts[2] != "status" && parts[2] != "finalize" {
		req.Namespace, parts = parts[1], parts[2:]
	}
	parts = append(parts, "", "")
	req.Resource, req.Name, req.Subresource = parts[0], parts[1], parts[2]
	switch watch := query.Get("watch"); {
	case r.Method == http.MethodPost:
		req.Verb = "create"
	case r.Method == http.MethodPut:
		req.Verb = "update"
	case watch == "true" || watch == "1":
		req.Verb = "watch"
	case r.Method == http.MethodGet && req.Name == "":
		req.Verb = "list"
	default:
		req.Verb = strings.ToLower(r.Method)
	}
	return req
}

// Match picks the requests that a fault applies to. Write your own for any other case.
type Match func(Request) bool

// All matches every request.
func All(Request) bool { return true }

// Resource matches every request for these resources.
func Resource(resources ...string) Match {
	return func(r Request) bool { return slices.Contains(resources, r.Resource) }
}

// Verb matches requests with one of these verbs.
func Verb(verbs ...string) Match {
	return func(r Request) bool { return slices.Contains(verbs, r.Verb) }
}

// Watches matches watches of these resources, or of any if none is named.
func Watches(resources ...string) Match {
	return func(r Request) bool {
		return r.Verb == "watch" && (len(resources) == 0 || slices.Contains(resources, r.Resource))
	}
}

// Path matches requests whose path holds this text.
func Path(text string) Match {
	return func(r Request) bool { return strings.Contains(r.Path, text) }
}

// And matches what both match.
func (m Match) And(other Match) Match {
	return func(r Request) bool { return m(r) && other(r) }
}

// Except matches what m matches and other does not.
func (m Match) Except(other Match) Match {
	return func(r Request) bool { return m(r) && !other(r) }
}
