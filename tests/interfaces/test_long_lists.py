"""Lists that the server reads or sends in pieces."""


def test_rays_list_has_every_job_once_however_many_pages_they_fill(rayless):
    client, session = rayless.client, rayless.session(rayless.token)
    client.create_virtual_cluster("many", {"a": 1})
    url = f"{rayless.endpoint}/v/many/api/jobs/"
    assert session.get(url).json() == []

    ids = [client.submit_job("true", virtual_cluster_id="many", hold=True).submission_id for _ in range(260)]
    listed = [each["submission_id"] for each in session.get(url).json()]
    for each in ids:
        client.delete_job(each)
    client.remove_virtual_cluster("many")
    assert listed == ids[::-1]
