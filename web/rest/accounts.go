package rest

import (
	"context"
	"encoding/json"
	"net/http"
	"reflect"

	"headway/web/argo"
	"headway/web/auth"
	"headway/web/rpc"
)

const sessionPath = "/api/v1/session"

// sessions are no rpc.Methods, as they set the cookie too.
type sessions struct{ Sessions }

func (a sessions) endpoints() []endpoint {
	token := reflect.TypeFor[argo.Token]()
	return []endpoint{
		{rpc.Post(sessionPath, "*")[0], "Sign in with a local account.", auth.Public(), reflect.TypeFor[argo.Credentials](), token, jsonType, a.signIn},
		{rpc.Delete(sessionPath)[0], "Sign out, which revokes the session's token.", auth.Public(), nil, token, jsonType, a.signOut},
	}
}

func sendToken(w http.ResponseWriter, token string, err error) error {
	if err != nil {
		return err
	}
	data, err := json.Marshal(argo.Token{Token: token})
	if err == nil {
		writeJSON(w, data)
	}
	return err
}

func (a sessions) signIn(w http.ResponseWriter, r *http.Request) error {
	var body argo.Credentials
	if err := readJSON(r, &body); err != nil {
		return err
	}
	token, err := a.Begin(w, r, body.Username, body.Password)
	return sendToken(w, token, err)
}

func (a sessions) signOut(w http.ResponseWriter, r *http.Request) error {
	return sendToken(w, "", a.End(w, r))
}

func ssoMethods() []rpc.Method {
	return []rpc.Method{
		method(rpc.Get(sessionPath+"/sso"), auth.Public(), rpc.Unary(cliClient), "Read the OIDC client that the command line signs in with."),
		method(rpc.Post(sessionPath+"/sso", "*"), auth.Public(), rpc.Unary(redeem), "Trade an ID token of that client for a session, once."),
	}
}

func cliClient(ctx context.Context, _ rpc.Empty) (auth.CLIClient, error) {
	return auth.From(ctx).CLIClient()
}

func redeem(ctx context.Context, q argo.Token) (argo.Token, error) {
	session, err := auth.From(ctx).Redeem(ctx, q.Token)
	return argo.Token{Token: session.Token}, err
}
