package e2e

import (
	"database/sql"
	"encoding/json"
	"net/http"
	"os"
	"path/filepath"
	"testing"

	"github.com/golang-jwt/jwt/v5"
	"golang.org/x/crypto/bcrypt"

	"headway/test/e2e/harness"
	"headway/test/sandbox/scope"
)

// The names and claims here are what the first release left behind, so they are spelt out and never change.
func TestDataFolderAndTokensOfTheFirstReleaseStillWork(t *testing.T) {
	t.Parallel()
	const key = "the key of an observer"
	h := harness.Start(t, harness.Options{Stopped: true, Flags: []string{"--observe"}, Setup: harness.Settings(map[string]string{"accounts.admin": "apiKey"})})
	hash, err := bcrypt.GenerateFromPassword([]byte(harness.AccountPassword), bcrypt.MinCost)
	scope.Check(t, err)
	access, err := json.Marshal(map[string][]byte{"server.secretkey": []byte(key), "admin.password": hash, "admin.tokens": []byte(`[{"iat":1767225600,"id":"ci"}]`)})
	scope.Check(t, err)
	scope.Check(t, os.MkdirAll(h.DataDir, 0o700))
	scope.Check(t, os.WriteFile(filepath.Join(h.DataDir, "access.json"), access, 0o600))
	history, err := os.ReadFile("../../store/testdata/format1.sql")
	scope.Check(t, err)
	db, err := sql.Open("sqlite", filepath.Join(h.DataDir, "headway.db"))
	scope.Check(t, err)
	_, err = db.ExecContext(t.Context(), string(history))
	scope.Check(t, err)
	scope.Check(t, db.Close())

	h.Start()
	h.As("admin")
	for _, tt := range []struct {
		subject, id string
		want        int
	}{{"admin:apiKey", "ci", http.StatusOK}, {"admin:login", "open", http.StatusOK}, {"admin:login", "ended", http.StatusUnauthorized}} {
		client := h.Anonymous()
		client.Token, err = jwt.NewWithClaims(jwt.SigningMethodHS256, jwt.MapClaims{"iss": "argocd", "sub": tt.subject, "jti": tt.id, "iat": 1767225600}).SignedString([]byte(key))
		scope.Check(t, err)
		wantAnswer(t, client, http.MethodGet, "/api/v1/operations/op-1", nil, tt.want)
	}
}
