package argo

import (
	"context"
	"encoding/json"

	"headway/syncer/api"
	"headway/syncer/model"
	"headway/web/auth"
	"headway/web/rpc"
	"headway/web/service"
)

type settings struct{ *service.Service }

func (a settings) methods() []rpc.Method {
	return []rpc.Method{
		method("Get", rpc.Get("/api/v1/settings"), auth.Public(), rpc.Unary(a.get), "Read the settings that clients go by. Signed out, only those for signing in."),
		method("GetPlugins", rpc.Get("/api/v1/settings/plugins"), signedIn, rpc.Unary(a.plugins), "List the config management plugins."),
	}
}

func (a settings) notificationMethods() []rpc.Method {
	list := func(name, kind string) rpc.Method {
		return method(name, rpc.Get("/api/v1/notifications/"+kind+"s"), signedIn, rpc.Unary(func(context.Context, rpc.Empty) (rpc.Items[named], error) {
			var all []named
			for _, name := range a.Settings.Notifications(kind) {
				all = append(all, named{name})
			}
			return rpc.ItemsOf(all), nil
		}), "List the names of the "+kind+"s in argocd-notifications-cm.")
	}
	return []rpc.Method{list("ListTriggers", "trigger"), list("ListServices", "service"), list("ListTemplates", "template")}
}

type clientSettings struct {
	URL                string      `json:"url,omitempty" pb:"1"`
	AdditionalURLs     []string    `json:"additionalUrls,omitempty" pb:"27"`
	OIDC               *oidcClient `json:"oidcConfig,omitempty" pb:"3"`
	UserLoginsDisabled bool        `json:"userLoginsDisabled,omitempty" pb:"11"`
	signedInSettings
}

type signedInSettings struct {
	AppLabelKey            string                    `json:"appLabelKey,omitempty" pb:"4"`
	Overrides              map[string]model.Override `json:"resourceOverrides,omitempty" pb:"5"`
	StatusBadgeEnabled     bool                      `json:"statusBadgeEnabled,omitempty" pb:"6"`
	Kustomize              *kustomizeOptions         `json:"kustomizeOptions,omitempty" pb:"8"`
	Banner                 string                    `json:"uiBannerContent,omitempty" pb:"15"`
	TrackingMethod         string                    `json:"trackingMethod,omitempty" pb:"18"`
	ControllerNamespace    string                    `json:"controllerNamespace,omitempty" pb:"23"`
	AppsInAnyNamespace     bool                      `json:"appsInAnyNamespaceEnabled,omitempty" pb:"24"`
	Impersonation          bool                      `json:"impersonationEnabled,omitempty" pb:"25"`
	InstallationID         string                    `json:"installationID,omitempty" pb:"26"`
	SyncWithReplaceAllowed bool                      `json:"syncWithReplaceAllowed,omitempty" pb:"29"`
}

type kustomizeOptions struct {
	BuildOptions string `json:"BuildOptions" pb:"1"`
}

type oidcClient struct {
	Name        string           `json:"name" pb:"1"`
	Issuer      string           `json:"issuer" pb:"2"`
	ClientID    string           `json:"clientID" pb:"3"`
	CLIClientID string           `json:"cliClientID" pb:"4"`
	Scopes      []string         `json:"scopes,omitempty" pb:"5"`
	Claims      map[string]claim `json:"idTokenClaims,omitempty" pb:"6"`
	PKCE        bool             `json:"enablePKCEAuthentication" pb:"7"`
}

type claim struct {
	Essential bool     `json:"essential,omitempty" pb:"1"`
	Value     string   `json:"value,omitempty" pb:"2"`
	Values    []string `json:"values,omitempty" pb:"3"`
}

func (a settings) get(ctx context.Context, _ rpc.Empty) (reply clientSettings, _ error) {
	site := auth.From(ctx).Site()
	if reply.UserLoginsDisabled = !site.Passwords; len(site.URLs) > 0 {
		reply.URL, reply.AdditionalURLs = site.URLs[0], site.URLs[1:]
	}
	client, err := auth.From(ctx).CLIClient()
	switch {
	case err == nil:
		reply.OIDC = &oidcClient{Name: site.SSO, Issuer: client.Issuer, ClientID: client.ClientID, CLIClientID: client.ClientID, Scopes: client.Scopes, PKCE: true}
		_ = json.Unmarshal(client.Claims, &reply.OIDC.Claims) // There may be none.
	case model.CodeOf(err) != model.NotFound:
		return reply, err
	}
	if found, ok := a.Settings.Installation(ctx); ok {
		reply.signedInSettings = signedInSettings{
			AppLabelKey: found.LabelKey, TrackingMethod: found.TrackingMethod, InstallationID: found.InstallationID, Overrides: found.Overrides,
			Kustomize: &kustomizeOptions{found.KustomizeBuildOptions}, ControllerNamespace: a.Apps.Namespace(), StatusBadgeEnabled: site.Badges, Banner: site.Banner,
			AppsInAnyNamespace: found.AppsInAnyNamespace, Impersonation: found.Impersonate, SyncWithReplaceAllowed: true,
		}
	}
	return reply, nil
}

type pluginList struct {
	Plugins []named `json:"plugins" pb:"1"`
}

func (a settings) plugins(context.Context, rpc.Empty) (pluginList, error) {
	list := pluginList{[]named{}}
	for _, name := range a.Catalog.PluginNames() {
		list.Plugins = append(list.Plugins, named{name})
	}
	return list, nil
}

// Version has Argo CD's capital letters.
type Version struct {
	// Version is that of Argo CD's API.
	Version string `json:"Version" pb:"1"`
	// ExtraBuildInfo is what the argocd command prints of Headway's own.
	ExtraBuildInfo string `json:"ExtraBuildInfo" pb:"14"`
	HeadwayVersion string `json:"HeadwayVersion"`
}

func versionMethod(own string) rpc.Method {
	return method("Version", rpc.Get("/api/version"), auth.Public(), rpc.Unary(func(context.Context, rpc.Empty) (Version, error) {
		return Version{Version: api.ArgoCDVersion, ExtraBuildInfo: "Headway " + own, HeadwayVersion: own}, nil
	}), "Read the version of Argo CD's API that is served, and Headway's own.")
}
