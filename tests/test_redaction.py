import pytest

from graphsep_spark.redaction import redact_credentials


@pytest.mark.parametrize(
    "url",
    [
        "ftp://SECRET@corp.example:SECRET@host/",
        "http://SECRET@host/",
        "ftp://SECRET:two SECRET words@host/x",
        "ftp://SECRET:a?b=SECRET@host/x",
        "ftp://SECRET:a#SECRET'@host/x",
        "ftp://SECRET:a[SECRET@host/x",
        "s3://SECRET/SECRET@bucket/x",
        "zip://a.tsv::https://SECRET:SECRET@host/a.zip",
        "https://host/x?mail=a@SECRET&sig=SECRET",
        "https://host/x#access_token=SECRET",
    ],
)
def test_user_information_is_fully_redacted(url):
    masked = redact_credentials(f"could not open {url} today")
    assert "SECRET" not in masked
    assert masked.startswith("could not open ")
    assert masked.endswith(" today")
    assert redact_credentials(masked) == masked


def test_text_without_credentials_is_unchanged():
    text = "s3://bucket/a.tsv and tcp://host:8786 failed, so tell ann@corp.example"
    assert redact_credentials(text) == text
    assert redact_credentials("ftp://ann:pw@host:21/a.tsv") == "ftp://***@host:21/a.tsv"
