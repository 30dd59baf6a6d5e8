package download

import (
	"crypto/hmac"
	"crypto/sha256"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"
)

// signForS3 adds AWS's Signature Version 4 to a request without a body or a query. An S3 library would
// cost every plugin's process more memory than these lines are worth.
func (l Login) signForS3(request *http.Request) {
	const algorithm, headers = "AWS4-HMAC-SHA256", "host;x-amz-content-sha256;x-amz-date"
	stamp := time.Now().UTC().Format("20060102T150405Z")
	noBody := fmt.Sprintf("%x", sha256.Sum256(nil))
	// S3 escapes all but letters, digits and -._~, which is more than Go does in a path.
	request.URL.RawPath = strings.NewReplacer("%2F", "/", "+", "%20").Replace(url.QueryEscape(request.URL.Path))
	canonical := fmt.Sprintf("%s\n%s\n\nhost:%s\nx-amz-content-sha256:%s\nx-amz-date:%s\n\n%s\n%s",
		request.Method, request.URL.EscapedPath(), request.URL.Host, noBody, stamp, headers, noBody)
	scope := stamp[:8] + "/" + l.Region + "/s3/aws4_request"
	signed := fmt.Sprintf("%s\n%s\n%s\n%x", algorithm, stamp, scope, sha256.Sum256([]byte(canonical)))

	signature := []byte("AWS4" + l.Password)
	for _, part := range append(strings.Split(scope, "/"), signed) {
		mac := hmac.New(sha256.New, signature)
		mac.Write([]byte(part))
		signature = mac.Sum(nil)
	}
	request.Header.Set("X-Amz-Date", stamp)
	request.Header.Set("X-Amz-Content-Sha256", noBody)
	request.Header.Set("Authorization", fmt.Sprintf("%s Credential=%s/%s, SignedHeaders=%s, Signature=%x",
		algorithm, l.Username, scope, headers, signature))
}
