// Package argo has the methods of Argo CD's API, each once, for both gRPC and REST.
//
// The tag pb is a field's number in gRPC. A field without one is Headway's own, and only REST has it.
// A field without omitempty is sent even when it is empty, which Argo CD's clients require of some.
package argo

import (
	"bytes"
	"context"
	"maps"
	"slices"
	"strings"

	"headway/syncer/model"
	"headway/web/auth"
	"headway/web/rpc"
	"headway/web/service"
)

// Methods returns all of them. version is Headway's.
func Methods(s *service.Service, version string) []rpc.Method {
	return slices.Concat(
		rpc.Service("application.ApplicationService", slices.Concat(apps{s}.methods(), operations{s}.methods(), resources{s}.methods(), sources{s}.methods())...),
		rpc.Service("applicationset.ApplicationSetService", sets{s}.methods()...),
		rpc.Service("project.ProjectService", projects{s}.methods()...),
		rpc.Service("repository.RepositoryService", repositories{s}.methods()...),
		rpc.Service("repocreds.RepoCredsService", templates{s}.methods()...),
		rpc.Service("cluster.ClusterService", clusters{s}.methods()...),
		rpc.Service("certificate.CertificateService", trust{s}.certificateMethods()...),
		rpc.Service("gpgkey.GPGKeyService", trust{s}.keyMethods()...),
		rpc.Service("account.AccountService", accounts{s}.methods()...),
		rpc.Service("session.SessionService", sessionMethods()...),
		rpc.Service("cluster.SettingsService", settings{s}.methods()...),
		rpc.Service("notification.NotificationService", settings{s}.notificationMethods()...),
		rpc.Service("version.VersionService", versionMethod(version)),
	)
}

func method(name string, routes rpc.Routes, rule auth.Rule, handler rpc.Handler, summary string) rpc.Method {
	return rpc.Method{Name: name, Routes: routes, Rule: rule, Handler: handler, Summary: summary}
}

// signedIn is the rule of a method that shows and changes only what its caller may.
var signedIn = auth.Filtered()

// hydratorOnly is a method of the repositories that Argo CD's hydrator writes to.
func hydratorOnly(name string, routes rpc.Routes) rpc.Method {
	return method(name, routes, signedIn, rpc.Unary(func(context.Context, rpc.Empty) (rpc.Empty, error) {
		return rpc.Empty{}, model.Errorf(model.Unsupported, "write repositories are for Argo CD's source hydrator, which Headway does not have")
	}), "Not supported: it is for the source hydrator.")
}

func errMissing(field string) error {
	return model.Errorf(model.Invalid, "missing payload '%s' in request", field)
}

func saveMode(upsert bool) model.SaveMode {
	if upsert {
		return model.Upsert
	}
	return model.Create
}

// splitName reads an app's name that may be given as NAMESPACE/NAME.
func splitName(qualified string) (namespace, name string) {
	if namespace, name, ok := strings.Cut(qualified, "/"); ok {
		return namespace, name
	}
	return "", qualified
}

// watch sends an event for each object of list that is new, has changed or has gone, until the stream ends.
func watch[T any, E rpc.Shared](ctx context.Context, s *service.Service, out rpc.Stream[E], list func(ctx context.Context, only []string) (ids []string, objects []*T, err error), event func(string, *T) E) error {
	sent, first := map[string]*T{}, true
	return out.Follow(ctx, s.Apps, func(ctx context.Context, only []string) error {
		ids, objects, err := list(ctx, only)
		if err != nil {
			return err
		}
		var events []E
		present := make(map[string]*T, len(ids))
		for i, object := range objects {
			present[ids[i]] = object
			if old, known := sent[ids[i]]; !known {
				events = append(events, event("ADDED", object))
			} else if old != object && !sameEvent(event("MODIFIED", old), event("MODIFIED", object)) {
				events = append(events, event("MODIFIED", object))
			}
		}
		if only == nil {
			only = slices.Collect(maps.Keys(sent))
		}
		for _, id := range only {
			if old := sent[id]; old != nil && present[id] == nil {
				events = append(events, event("DELETED", old))
				delete(sent, id)
			}
		}
		if first && len(events) == 0 {
			err = out.Ping()
		}
		for i := 0; err == nil && i < len(events); i++ {
			err = out.Send(events[i])
		}
		maps.Copy(sent, present)
		first = false
		return err
	})
}

// sameEvent reports whether a caller could not tell a from b.
func sameEvent(a, b rpc.Shared) bool {
	first, errFirst := rpc.JSON.Of(a)
	second, errSecond := rpc.JSON.Of(b)
	return errFirst == nil && errSecond == nil && bytes.Equal(first, second)
}
