BEGIN TRANSACTION;
CREATE TABLE alembic_version (
	version_num VARCHAR(32) NOT NULL, 
	CONSTRAINT alembic_version_pkc PRIMARY KEY (version_num)
);
INSERT INTO "alembic_version" VALUES('0001');
CREATE TABLE attempt (
	job_uid VARCHAR NOT NULL, 
	number INTEGER NOT NULL, 
	ray_submission_id VARCHAR NOT NULL, 
	started_ms BIGINT NOT NULL, 
	ray_job_id VARCHAR, 
	CONSTRAINT pk_attempt PRIMARY KEY (job_uid, number), 
	CONSTRAINT fk_attempt_job_uid FOREIGN KEY(job_uid) REFERENCES job (uid) ON DELETE CASCADE, 
	CONSTRAINT uq_attempt_ray_submission_id UNIQUE (ray_submission_id)
);
INSERT INTO "attempt" VALUES('0a81c5177f364067a779bf6fdcf3a70f',1,'good-0a81c517',1799078596768,NULL);
INSERT INTO "attempt" VALUES('4b49903890c3427fb4cd0fc1fd9ca527',1,'bad-4b499038',1799078596785,NULL);
INSERT INTO "attempt" VALUES('f89ce2358a994e71906a4e8482fd0109',1,'report-1-957ea-f89ce235',1799078599286,NULL);
CREATE TABLE audit_log (
	id INTEGER NOT NULL, 
	at_ms BIGINT NOT NULL, 
	user VARCHAR NOT NULL, 
	workspace VARCHAR, 
	action VARCHAR NOT NULL, 
	target VARCHAR NOT NULL, 
	details JSON NOT NULL, 
	CONSTRAINT pk_audit_log PRIMARY KEY (id)
);
INSERT INTO "audit_log" VALUES(1,1799078584255,'admin','default','cluster.create','default','{"worker_groups": [{"name": "a", "count": 2, "cpus": 2.0, "resources": {}, "max_count": null, "memory": null}]}');
INSERT INTO "audit_log" VALUES(2,1799078596589,'admin','lab','workspace.create','lab','{"cpu_image": "rayproject/ray:2.61.0", "max_cpus": 8.0, "backend": "local"}');
INSERT INTO "audit_log" VALUES(3,1799078596602,'admin',NULL,'user.create','ann','{"roles": {"default": "member"}, "server_admin": false}');
INSERT INTO "audit_log" VALUES(4,1799078596615,'admin',NULL,'token.create','4b0a5592','{"of": "ann"}');
INSERT INTO "audit_log" VALUES(5,1799078596624,'admin',NULL,'user.create','left','{"roles": {}, "server_admin": false}');
INSERT INTO "audit_log" VALUES(6,1799078596631,'admin',NULL,'user.delete','left','{}');
INSERT INTO "audit_log" VALUES(7,1799078596645,'admin','default','secret.set','KEY','{"shared": true}');
INSERT INTO "audit_log" VALUES(8,1799078596657,'admin','default','cluster.price','default','{"to": {"a": 1.5}}');
INSERT INTO "audit_log" VALUES(9,1799078596678,'admin','default','vcluster.create','default/team','{"replica_sets": {"a": 1}, "settings": {"weight": 2.0, "users": ["ann"]}}');
INSERT INTO "audit_log" VALUES(10,1799078596768,'ann','default','job.submit','default/good','{"to": "team"}');
INSERT INTO "audit_log" VALUES(11,1799078596785,'admin','default','job.submit','default/bad','{"to": "kPrimaryClusterID"}');
INSERT INTO "audit_log" VALUES(12,1799078596810,'admin','default','job.submit','default/held','{"to": "kPrimaryClusterID"}');
INSERT INTO "audit_log" VALUES(13,1799078596843,'admin','default','task.publish','report','{"version": 1}');
INSERT INTO "audit_log" VALUES(14,1799078596888,'admin','default','task.update','report','{"version": 2, "changed": ["schedule"]}');
INSERT INTO "audit_log" VALUES(15,1799078596906,'admin','default','task.publish','alone','{"version": 1}');
INSERT INTO "audit_log" VALUES(16,1799078599272,'admin','default','task.run','report','{"run": 1}');
INSERT INTO "audit_log" VALUES(17,1799078599845,'admin','default','task.run','alone','{"run": 1}');
INSERT INTO "audit_log" VALUES(18,1799078612011,'admin','default','task.update','report','{"version": 3, "changed": ["schedule"]}');
INSERT INTO "audit_log" VALUES(19,1799078612036,'admin','default','cluster.cleanup','alone-14227','{}');
INSERT INTO "audit_log" VALUES(20,1799078614014,'admin','default','cluster.stop','default','{}');
CREATE TABLE cluster (
	uid VARCHAR NOT NULL, 
	workspace VARCHAR NOT NULL, 
	name VARCHAR NOT NULL, 
	phase VARCHAR NOT NULL, 
	settings JSON NOT NULL, 
	created_ms BIGINT NOT NULL, 
	deleted_ms BIGINT, 
	run_uid VARCHAR, 
	attached JSON, 
	prices JSON NOT NULL, 
	cordons JSON NOT NULL, 
	sealed JSON NOT NULL, 
	metered_until_ms BIGINT, 
	CONSTRAINT pk_cluster PRIMARY KEY (uid), 
	CONSTRAINT fk_cluster_workspace FOREIGN KEY(workspace) REFERENCES workspace (name)
);
INSERT INTO "cluster" VALUES('6da610bef9a04ce7b335b3d027ff8b43','default','default','SUSPENDED','{"ray_version": "2.61.0", "image": null, "head_cpus": null, "head_memory": null, "idle_suspend_s": null}',1799078584251,NULL,NULL,NULL,'{"a": 1.5}','{}','{}',1799078616477);
INSERT INTO "cluster" VALUES('1422792047bd4a2cbdd4c21817d74e05','default','alone-14227','DELETING','{"ray_version": "2.61.0", "image": null, "head_cpus": null, "head_memory": null, "idle_suspend_s": null}',1799078599855,1799078613983,'843c7d6894d0498e96618648fd1a5859',NULL,'{}','{}','{}',1799078613980);
CREATE TABLE event (
	id INTEGER NOT NULL, 
	cluster_uid VARCHAR NOT NULL, 
	at_ms BIGINT NOT NULL, 
	virtual_cluster_id VARCHAR NOT NULL, 
	submission_id VARCHAR, 
	job_uid VARCHAR, 
	message VARCHAR NOT NULL, 
	CONSTRAINT pk_event PRIMARY KEY (id), 
	CONSTRAINT fk_event_cluster_uid FOREIGN KEY(cluster_uid) REFERENCES cluster (uid)
);
INSERT INTO "event" VALUES(1,'6da610bef9a04ce7b335b3d027ff8b43',1799078596193,'kPrimaryClusterID',NULL,NULL,'Node f032e35c of type a joined.');
INSERT INTO "event" VALUES(2,'6da610bef9a04ce7b335b3d027ff8b43',1799078596193,'kPrimaryClusterID',NULL,NULL,'Node 84251db4 of type a joined.');
INSERT INTO "event" VALUES(3,'6da610bef9a04ce7b335b3d027ff8b43',1799078596261,'kPrimaryClusterID',NULL,NULL,'Ready.');
INSERT INTO "event" VALUES(4,'6da610bef9a04ce7b335b3d027ff8b43',1799078596677,'team',NULL,NULL,'Created with 1 of type a.');
INSERT INTO "event" VALUES(5,'6da610bef9a04ce7b335b3d027ff8b43',1799078596768,'team','good','0a81c5177f364067a779bf6fdcf3a70f','Submitted by ann.');
INSERT INTO "event" VALUES(6,'6da610bef9a04ce7b335b3d027ff8b43',1799078596768,'team','good','0a81c5177f364067a779bf6fdcf3a70f','Started after 0 s in the queue.');
INSERT INTO "event" VALUES(7,'6da610bef9a04ce7b335b3d027ff8b43',1799078596784,'kPrimaryClusterID','bad','4b49903890c3427fb4cd0fc1fd9ca527','Submitted by admin.');
INSERT INTO "event" VALUES(8,'6da610bef9a04ce7b335b3d027ff8b43',1799078596785,'kPrimaryClusterID','bad','4b49903890c3427fb4cd0fc1fd9ca527','Started after 0 s in the queue.');
INSERT INTO "event" VALUES(9,'6da610bef9a04ce7b335b3d027ff8b43',1799078596808,'kPrimaryClusterID','held','1558cdf333d14d7e8395060d5c000e38','Submitted by admin, and held.');
INSERT INTO "event" VALUES(10,'6da610bef9a04ce7b335b3d027ff8b43',1799078597806,'team','good','0a81c5177f364067a779bf6fdcf3a70f','Succeeded.');
INSERT INTO "event" VALUES(11,'6da610bef9a04ce7b335b3d027ff8b43',1799078599252,'kPrimaryClusterID','bad','4b49903890c3427fb4cd0fc1fd9ca527','Failed. Job entrypoint command failed with exit code 3');
INSERT INTO "event" VALUES(12,'6da610bef9a04ce7b335b3d027ff8b43',1799078599286,'kPrimaryClusterID','report-1-957ea','f89ce2358a994e71906a4e8482fd0109','Submitted by admin.');
INSERT INTO "event" VALUES(13,'6da610bef9a04ce7b335b3d027ff8b43',1799078599286,'kPrimaryClusterID','report-1-957ea','f89ce2358a994e71906a4e8482fd0109','Started after 0 s in the queue.');
INSERT INTO "event" VALUES(14,'6da610bef9a04ce7b335b3d027ff8b43',1799078599774,'kPrimaryClusterID','report-1-957ea','f89ce2358a994e71906a4e8482fd0109','Succeeded.');
INSERT INTO "event" VALUES(15,'1422792047bd4a2cbdd4c21817d74e05',1799078610701,'kPrimaryClusterID',NULL,NULL,'Node 93dc61d2 of type a joined.');
INSERT INTO "event" VALUES(16,'1422792047bd4a2cbdd4c21817d74e05',1799078610724,'kPrimaryClusterID',NULL,NULL,'Ready.');
INSERT INTO "event" VALUES(17,'1422792047bd4a2cbdd4c21817d74e05',1799078610732,'kPrimaryClusterID','alone-1-843c7','20384fc526ef42fb9345f0cc3303233f','Submitted by admin.');
INSERT INTO "event" VALUES(18,'1422792047bd4a2cbdd4c21817d74e05',1799078610732,'kPrimaryClusterID','alone-1-843c7','20384fc526ef42fb9345f0cc3303233f','Started after 0 s in the queue.');
INSERT INTO "event" VALUES(19,'1422792047bd4a2cbdd4c21817d74e05',1799078611964,'kPrimaryClusterID','alone-1-843c7','20384fc526ef42fb9345f0cc3303233f','Succeeded.');
INSERT INTO "event" VALUES(20,'1422792047bd4a2cbdd4c21817d74e05',1799078612041,'kPrimaryClusterID',NULL,NULL,'Deleted by admin.');
INSERT INTO "event" VALUES(21,'1422792047bd4a2cbdd4c21817d74e05',1799078613971,'kPrimaryClusterID',NULL,NULL,'Node 93dc61d2 died.');
INSERT INTO "event" VALUES(22,'6da610bef9a04ce7b335b3d027ff8b43',1799078614027,'kPrimaryClusterID',NULL,NULL,'Stopped by admin.');
INSERT INTO "event" VALUES(23,'6da610bef9a04ce7b335b3d027ff8b43',1799078615660,'kPrimaryClusterID',NULL,NULL,'Node f032e35c died.');
INSERT INTO "event" VALUES(24,'6da610bef9a04ce7b335b3d027ff8b43',1799078615660,'team',NULL,NULL,'Node 84251db4 died.');
CREATE TABLE holding (
	id INTEGER NOT NULL, 
	cluster_uid VARCHAR NOT NULL, 
	node_id VARCHAR NOT NULL, 
	node_type VARCHAR NOT NULL, 
	holder VARCHAR NOT NULL, 
	cause VARCHAR NOT NULL, 
	from_ms BIGINT NOT NULL, 
	until_ms BIGINT, 
	CONSTRAINT pk_holding PRIMARY KEY (id), 
	CONSTRAINT fk_holding_cluster_uid FOREIGN KEY(cluster_uid) REFERENCES cluster (uid)
);
INSERT INTO "holding" VALUES(1,'6da610bef9a04ce7b335b3d027ff8b43','f032e35ce10f5ab13af08180e33ea6df5bb78ed2c08734c447bbdd2d','a','kPrimaryClusterID','nodes joined or died',1799078596193,1799078615660);
INSERT INTO "holding" VALUES(2,'6da610bef9a04ce7b335b3d027ff8b43','84251db41e8b408dfe123776b8755fd2aabf6b46dd6bb99ea104d73b','a','kPrimaryClusterID','nodes joined or died',1799078596193,1799078596677);
INSERT INTO "holding" VALUES(3,'6da610bef9a04ce7b335b3d027ff8b43','84251db41e8b408dfe123776b8755fd2aabf6b46dd6bb99ea104d73b','a','team','team created',1799078596677,1799078596768);
INSERT INTO "holding" VALUES(4,'6da610bef9a04ce7b335b3d027ff8b43','84251db41e8b408dfe123776b8755fd2aabf6b46dd6bb99ea104d73b','a','team##good','team##good created',1799078596768,1799078597857);
INSERT INTO "holding" VALUES(5,'6da610bef9a04ce7b335b3d027ff8b43','84251db41e8b408dfe123776b8755fd2aabf6b46dd6bb99ea104d73b','a','team','team##good removed',1799078597857,1799078615660);
CREATE TABLE idempotency_key (
	cluster_uid VARCHAR NOT NULL, 
	user_name VARCHAR NOT NULL, 
	"key" VARCHAR NOT NULL, 
	job_uid VARCHAR NOT NULL, 
	CONSTRAINT pk_idempotency_key PRIMARY KEY (cluster_uid, user_name, "key"), 
	CONSTRAINT fk_idempotency_key_cluster_uid FOREIGN KEY(cluster_uid) REFERENCES cluster (uid), 
	CONSTRAINT fk_idempotency_key_job_uid FOREIGN KEY(job_uid) REFERENCES job (uid) ON DELETE CASCADE, 
	CONSTRAINT fk_idempotency_key_user_name FOREIGN KEY(user_name) REFERENCES user (name)
);
INSERT INTO "idempotency_key" VALUES('6da610bef9a04ce7b335b3d027ff8b43','ann','once','0a81c5177f364067a779bf6fdcf3a70f');
CREATE TABLE job (
	uid VARCHAR NOT NULL, 
	cluster_uid VARCHAR NOT NULL, 
	submission_id VARCHAR NOT NULL, 
	user_name VARCHAR NOT NULL, 
	submitted_to VARCHAR NOT NULL, 
	submitted_ns BIGINT NOT NULL, 
	request JSON NOT NULL, 
	packages JSON NOT NULL, 
	status VARCHAR NOT NULL, 
	state JSON NOT NULL, 
	ended_ms BIGINT, 
	CONSTRAINT pk_job PRIMARY KEY (uid), 
	CONSTRAINT fk_job_cluster_uid FOREIGN KEY(cluster_uid) REFERENCES cluster (uid), 
	CONSTRAINT fk_job_user_name FOREIGN KEY(user_name) REFERENCES user (name), 
	CONSTRAINT uq_job_cluster_uid_submission_id UNIQUE (cluster_uid, submission_id)
);
INSERT INTO "job" VALUES('0a81c5177f364067a779bf6fdcf3a70f','6da610bef9a04ce7b335b3d027ff8b43','good','ann','team',1799078596768313961,'{"entrypoint": "python main.py", "submission_id": "good", "virtual_cluster_id": "team", "replica_sets": {"a": 1}, "hold": false, "secrets": ["KEY"], "runtime_env": {"working_dir": "gcs://_ray_pkg_3326989b67053b25023d2e34a43cf3e1e8adee95.zip"}, "metadata": {}}','{"_ray_pkg_3326989b67053b25023d2e34a43cf3e1e8adee95.zip": "25a0fd104eaa843ffc75250991bd7f56b44e05f18574bd7dbff1dbbf216ac23f"}','SUCCEEDED','{"queued_ms": null, "held": false, "retries": 0, "requeued_because": null, "log_start": 0, "terms": {"nodes": {"a": 1}, "claim": {}, "priority": 0, "grace_period_s": 30.0}, "attempt": {"number": 1, "ray_submission_id": "good-0a81c517", "ray_session": "a010768f61078eb4b5efaaaa9e5d371fb5c2ad16c01adfe66e56e65b", "started_ms": 1799078596768, "rank": 0}, "progress": {"status": "SUCCEEDED", "message": "Job finished successfully.", "driver_node_id": "84251db41e8b408dfe123776b8755fd2aabf6b46dd6bb99ea104d73b", "driver_exit_code": 0}}',1799078597806);
INSERT INTO "job" VALUES('4b49903890c3427fb4cd0fc1fd9ca527','6da610bef9a04ce7b335b3d027ff8b43','bad','admin','kPrimaryClusterID',1799078596785074792,'{"entrypoint": "echo failing; exit 3", "submission_id": "bad", "max_retries": 1, "hold": false, "secrets": [], "runtime_env": {}, "metadata": {"note": "na\u00efve"}}','{}','FAILED','{"queued_ms": null, "held": false, "retries": 0, "requeued_because": null, "log_start": 0, "terms": {"nodes": {}, "claim": {}, "priority": 0, "grace_period_s": 30.0}, "attempt": {"number": 1, "ray_submission_id": "bad-4b499038", "ray_session": "a010768f61078eb4b5efaaaa9e5d371fb5c2ad16c01adfe66e56e65b", "started_ms": 1799078596785, "rank": 0}, "progress": {"status": "FAILED", "message": "Job entrypoint command failed with exit code 3, last available logs (truncated to 20,000 chars):\nfailing\nRunning entrypoint for job bad-4b499038: echo failing; exit 3\n", "error_type": "JOB_ENTRYPOINT_COMMAND_ERROR", "driver_node_id": "f032e35ce10f5ab13af08180e33ea6df5bb78ed2c08734c447bbdd2d", "driver_exit_code": 3}}',1799078599252);
INSERT INTO "job" VALUES('1558cdf333d14d7e8395060d5c000e38','6da610bef9a04ce7b335b3d027ff8b43','held','admin','kPrimaryClusterID',1799078596808402101,'{"entrypoint": "python main.py", "submission_id": "held", "priority": 3, "time_limit_s": 600.0, "hold": true, "secrets": ["KEY"], "runtime_env": {"working_dir": "gcs://_ray_pkg_3326989b67053b25023d2e34a43cf3e1e8adee95.zip"}, "metadata": {}}','{"_ray_pkg_3326989b67053b25023d2e34a43cf3e1e8adee95.zip": "25a0fd104eaa843ffc75250991bd7f56b44e05f18574bd7dbff1dbbf216ac23f"}','PENDING','{"queued_ms": 1799078596808, "held": true, "retries": 0, "requeued_because": null, "log_start": 0, "terms": {"nodes": {}, "claim": {}, "priority": 3, "time_limit_s": 600.0, "grace_period_s": 30.0}}',NULL);
INSERT INTO "job" VALUES('f89ce2358a994e71906a4e8482fd0109','6da610bef9a04ce7b335b3d027ff8b43','report-1-957ea','admin','kPrimaryClusterID',1799078599286903942,'{"entrypoint": "python main.py", "submission_id": "report-1-957ea", "hold": false, "secrets": ["KEY"], "secrets_of": "admin", "secret_owners": {"KEY": "admin"}, "runtime_env": {"working_dir": "gcs://_ray_pkg_3326989b67053b25023d2e34a43cf3e1e8adee95.zip"}, "metadata": {}}','{"_ray_pkg_3326989b67053b25023d2e34a43cf3e1e8adee95.zip": "25a0fd104eaa843ffc75250991bd7f56b44e05f18574bd7dbff1dbbf216ac23f"}','SUCCEEDED','{"queued_ms": null, "held": false, "retries": 0, "requeued_because": null, "log_start": 0, "terms": {"nodes": {}, "claim": {}, "priority": 0, "grace_period_s": 30.0}, "attempt": {"number": 1, "ray_submission_id": "report-1-957ea-f89ce235", "ray_session": "a010768f61078eb4b5efaaaa9e5d371fb5c2ad16c01adfe66e56e65b", "started_ms": 1799078599286, "rank": 0}, "progress": {"status": "SUCCEEDED", "message": "Job finished successfully.", "driver_node_id": "f032e35ce10f5ab13af08180e33ea6df5bb78ed2c08734c447bbdd2d", "driver_exit_code": 0}}',1799078599774);
CREATE TABLE node (
	cluster_uid VARCHAR NOT NULL, 
	id VARCHAR NOT NULL, 
	type VARCHAR NOT NULL, 
	hostname VARCHAR NOT NULL, 
	holder VARCHAR NOT NULL, 
	alive BOOLEAN NOT NULL, 
	drain JSON, 
	CONSTRAINT pk_node PRIMARY KEY (cluster_uid, id), 
	CONSTRAINT fk_node_cluster_uid_holder FOREIGN KEY(cluster_uid, holder) REFERENCES virtual_cluster (cluster_uid, id) DEFERRABLE INITIALLY DEFERRED
);
INSERT INTO "node" VALUES('6da610bef9a04ce7b335b3d027ff8b43','84251db41e8b408dfe123776b8755fd2aabf6b46dd6bb99ea104d73b','a','example','team',0,NULL);
CREATE TABLE package (
	workspace VARCHAR NOT NULL, 
	name VARCHAR NOT NULL, 
	sha256 VARCHAR NOT NULL, 
	used_ms BIGINT NOT NULL, 
	CONSTRAINT pk_package PRIMARY KEY (workspace, name), 
	CONSTRAINT fk_package_workspace FOREIGN KEY(workspace) REFERENCES workspace (name)
);
INSERT INTO "package" VALUES('default','_ray_pkg_3326989b67053b25023d2e34a43cf3e1e8adee95.zip','25a0fd104eaa843ffc75250991bd7f56b44e05f18574bd7dbff1dbbf216ac23f',1799078596735);
CREATE TABLE recent_use (
	cluster_uid VARCHAR NOT NULL, 
	user_name VARCHAR NOT NULL, 
	use JSON NOT NULL, 
	CONSTRAINT pk_recent_use PRIMARY KEY (cluster_uid, user_name), 
	CONSTRAINT fk_recent_use_cluster_uid FOREIGN KEY(cluster_uid) REFERENCES cluster (uid), 
	CONSTRAINT fk_recent_use_user_name FOREIGN KEY(user_name) REFERENCES user (name)
);
INSERT INTO "recent_use" VALUES('6da610bef9a04ce7b335b3d027ff8b43','ann','{"at_ms": 1799078597806, "seconds": {"CPU": 2.0759913561898404, "GPU": 0.0, "memory": 6120966130.854728}, "held": {"object_store_memory": 0.0, "CPU": 0.0, "memory": 0.0}}');
INSERT INTO "recent_use" VALUES('6da610bef9a04ce7b335b3d027ff8b43','admin','{"at_ms": 1799078599774, "seconds": {"CPU": 2.954964300875824, "GPU": 0.0, "memory": 0.0}, "held": {"CPU": 0}}');
CREATE TABLE role (
	user_name VARCHAR NOT NULL, 
	workspace VARCHAR NOT NULL, 
	role VARCHAR NOT NULL, 
	CONSTRAINT pk_role PRIMARY KEY (user_name, workspace), 
	CONSTRAINT fk_role_user_name FOREIGN KEY(user_name) REFERENCES user (name), 
	CONSTRAINT fk_role_workspace FOREIGN KEY(workspace) REFERENCES workspace (name)
);
INSERT INTO "role" VALUES('ann','default','member');
CREATE TABLE run (
	uid VARCHAR NOT NULL, 
	workspace VARCHAR NOT NULL, 
	task VARCHAR NOT NULL, 
	number INTEGER NOT NULL, 
	created_ms BIGINT NOT NULL, 
	active BOOLEAN NOT NULL, 
	state JSON NOT NULL, 
	CONSTRAINT pk_run PRIMARY KEY (uid), 
	CONSTRAINT fk_run_workspace_task FOREIGN KEY(workspace, task) REFERENCES task (workspace, name) ON DELETE CASCADE, 
	CONSTRAINT uq_run_workspace_task_number UNIQUE (workspace, task, number)
);
INSERT INTO "run" VALUES('957eab377a984299b99dec469c87d71d','default','report',1,1799078599272,0,'{"uid": "957eab377a984299b99dec469c87d71d", "workspace": "default", "task": "report", "number": 1, "version": {"number": 2, "definition": {"package": "_ray_pkg_3326989b67053b25023d2e34a43cf3e1e8adee95.zip", "entrypoint": "python main.py", "archives": [], "runtime_env": {}, "rayjob_config": {}, "secrets": ["KEY"], "binding": {"cluster": "default", "uid": "6da610bef9a04ce7b335b3d027ff8b43", "virtual_cluster_id": null, "replica_sets": null, "bound_ms": 1799078596836}, "managed": null, "schedule": {"cron": "0 0 29 2 1", "timezone": "Europe/Paris", "overlap": "skip"}}, "packages": {"_ray_pkg_3326989b67053b25023d2e34a43cf3e1e8adee95.zip": "25a0fd104eaa843ffc75250991bd7f56b44e05f18574bd7dbff1dbbf216ac23f"}, "user": "admin", "published_ms": 1799078596887, "secret_owners": {"KEY": "admin"}}, "user": "admin", "scheduled": false, "created_ms": 1799078599272, "phase": "Complete", "suspend": false, "attempt": 1, "failures": 0, "started_ms": 1799078599279, "cluster": "default", "cluster_uid": "6da610bef9a04ce7b335b3d027ff8b43", "job_status": "SUCCEEDED", "ending": null, "ended_ms": 1799078599835, "log_sizes": [78], "cleaned_up": false}');
INSERT INTO "run" VALUES('843c7d6894d0498e96618648fd1a5859','default','alone',1,1799078599843,0,'{"uid": "843c7d6894d0498e96618648fd1a5859", "workspace": "default", "task": "alone", "number": 1, "version": {"number": 1, "definition": {"package": "_ray_pkg_3326989b67053b25023d2e34a43cf3e1e8adee95.zip", "entrypoint": "python main.py", "archives": [], "runtime_env": {}, "rayjob_config": {}, "secrets": [], "binding": null, "managed": {"worker_groups": [{"name": "a", "count": 1, "cpus": 1.0, "resources": {}, "max_count": null, "memory": null}], "ray_version": null, "image": null, "head_cpus": null, "head_memory": null, "idle_suspend_s": null}, "schedule": null}, "packages": {"_ray_pkg_3326989b67053b25023d2e34a43cf3e1e8adee95.zip": "25a0fd104eaa843ffc75250991bd7f56b44e05f18574bd7dbff1dbbf216ac23f"}, "user": "admin", "published_ms": 1799078596905, "secret_owners": {}}, "user": "admin", "scheduled": false, "created_ms": 1799078599843, "phase": "Complete", "suspend": false, "attempt": 1, "failures": 0, "started_ms": 1799078599850, "cluster": "alone-14227", "cluster_uid": "1422792047bd4a2cbdd4c21817d74e05", "job_status": "SUCCEEDED", "ending": null, "ended_ms": 1799078611991, "log_sizes": [76], "cleaned_up": true}');
CREATE TABLE secret (
	workspace VARCHAR NOT NULL, 
	name VARCHAR NOT NULL, 
	owner VARCHAR NOT NULL, 
	shared BOOLEAN NOT NULL, 
	updated_ms BIGINT NOT NULL, 
	sealed BLOB NOT NULL, 
	CONSTRAINT pk_secret PRIMARY KEY (workspace, name), 
	CONSTRAINT fk_secret_owner FOREIGN KEY(owner) REFERENCES user (name), 
	CONSTRAINT fk_secret_workspace FOREIGN KEY(workspace) REFERENCES workspace (name)
);
INSERT INTO "secret" VALUES('default','KEY','admin',1,1799078596645,X'F2D9F40396BE7C2FD342E377B573FE1BDFA87B5C038338B7D9AFAA8FF41AB2BDB9');
CREATE TABLE server (
	id INTEGER NOT NULL, 
	epoch INTEGER NOT NULL, 
	CONSTRAINT pk_server PRIMARY KEY (id)
);
INSERT INTO "server" VALUES(1,1);
CREATE TABLE task (
	workspace VARCHAR NOT NULL, 
	name VARCHAR NOT NULL, 
	state JSON NOT NULL, 
	CONSTRAINT pk_task PRIMARY KEY (workspace, name), 
	CONSTRAINT fk_task_workspace FOREIGN KEY(workspace) REFERENCES workspace (name)
);
INSERT INTO "task" VALUES('default','report','{"workspace": "default", "name": "report", "owner": "admin", "versions": [{"number": 1, "definition": {"package": "_ray_pkg_3326989b67053b25023d2e34a43cf3e1e8adee95.zip", "entrypoint": "python main.py", "archives": [], "runtime_env": {}, "rayjob_config": {}, "secrets": ["KEY"], "binding": {"cluster": "default", "uid": "6da610bef9a04ce7b335b3d027ff8b43", "virtual_cluster_id": null, "replica_sets": null, "bound_ms": 1799078596836}, "managed": null, "schedule": null}, "packages": {"_ray_pkg_3326989b67053b25023d2e34a43cf3e1e8adee95.zip": "25a0fd104eaa843ffc75250991bd7f56b44e05f18574bd7dbff1dbbf216ac23f"}, "user": "admin", "published_ms": 1799078596842, "secret_owners": {"KEY": "admin"}}, {"number": 2, "definition": {"package": "_ray_pkg_3326989b67053b25023d2e34a43cf3e1e8adee95.zip", "entrypoint": "python main.py", "archives": [], "runtime_env": {}, "rayjob_config": {}, "secrets": ["KEY"], "binding": {"cluster": "default", "uid": "6da610bef9a04ce7b335b3d027ff8b43", "virtual_cluster_id": null, "replica_sets": null, "bound_ms": 1799078596836}, "managed": null, "schedule": {"cron": "0 0 29 2 1", "timezone": "Europe/Paris", "overlap": "skip"}}, "packages": {"_ray_pkg_3326989b67053b25023d2e34a43cf3e1e8adee95.zip": "25a0fd104eaa843ffc75250991bd7f56b44e05f18574bd7dbff1dbbf216ac23f"}, "user": "admin", "published_ms": 1799078596887, "secret_owners": {"KEY": "admin"}}, {"number": 3, "definition": {"package": "_ray_pkg_3326989b67053b25023d2e34a43cf3e1e8adee95.zip", "entrypoint": "python main.py", "archives": [], "runtime_env": {}, "rayjob_config": {}, "secrets": ["KEY"], "binding": {"cluster": "default", "uid": "6da610bef9a04ce7b335b3d027ff8b43", "virtual_cluster_id": null, "replica_sets": null, "bound_ms": 1799078596836}, "managed": null, "schedule": null}, "packages": {"_ray_pkg_3326989b67053b25023d2e34a43cf3e1e8adee95.zip": "25a0fd104eaa843ffc75250991bd7f56b44e05f18574bd7dbff1dbbf216ac23f"}, "user": "admin", "published_ms": 1799078612009, "secret_owners": {"KEY": "admin"}}], "runs": 1, "next_run_ms": null}');
INSERT INTO "task" VALUES('default','alone','{"workspace": "default", "name": "alone", "owner": "admin", "versions": [{"number": 1, "definition": {"package": "_ray_pkg_3326989b67053b25023d2e34a43cf3e1e8adee95.zip", "entrypoint": "python main.py", "archives": [], "runtime_env": {}, "rayjob_config": {}, "secrets": [], "binding": null, "managed": {"worker_groups": [{"name": "a", "count": 1, "cpus": 1.0, "resources": {}, "max_count": null, "memory": null}], "ray_version": null, "image": null, "head_cpus": null, "head_memory": null, "idle_suspend_s": null}, "schedule": null}, "packages": {"_ray_pkg_3326989b67053b25023d2e34a43cf3e1e8adee95.zip": "25a0fd104eaa843ffc75250991bd7f56b44e05f18574bd7dbff1dbbf216ac23f"}, "user": "admin", "published_ms": 1799078596905, "secret_owners": {}}], "runs": 1, "next_run_ms": null}');
CREATE TABLE token (
	id VARCHAR NOT NULL, 
	sha256 VARCHAR NOT NULL, 
	user_name VARCHAR NOT NULL, 
	label VARCHAR NOT NULL, 
	created_ms BIGINT NOT NULL, 
	CONSTRAINT pk_token PRIMARY KEY (id), 
	CONSTRAINT fk_token_user_name FOREIGN KEY(user_name) REFERENCES user (name), 
	CONSTRAINT uq_token_sha256 UNIQUE (sha256)
);
INSERT INTO "token" VALUES('home','2f2fbbea3bf633e0e30eef860702ab45466dcbc4830fec7e150885f12e98db7a','admin','The home''s own',1799078584018);
INSERT INTO "token" VALUES('4b0a5592','9d6d1ddaf9431c80cce239b61fdb546eddf1c8854b08caba4009674b10294a60','ann','',1799078596615);
CREATE TABLE usage (
	cluster_uid VARCHAR NOT NULL, 
	hour_ms BIGINT NOT NULL, 
	virtual_cluster_id VARCHAR NOT NULL, 
	user VARCHAR NOT NULL, 
	node_type VARCHAR NOT NULL, 
	node_held FLOAT NOT NULL, 
	node_used FLOAT NOT NULL, 
	cpu_held FLOAT NOT NULL, 
	cpu_used FLOAT NOT NULL, 
	gpu_held FLOAT NOT NULL, 
	gpu_used FLOAT NOT NULL, 
	jobs_started FLOAT NOT NULL, 
	queue_wait FLOAT NOT NULL, 
	CONSTRAINT pk_usage PRIMARY KEY (cluster_uid, hour_ms, virtual_cluster_id, user, node_type), 
	CONSTRAINT fk_usage_cluster_uid FOREIGN KEY(cluster_uid) REFERENCES cluster (uid)
);
INSERT INTO "usage" VALUES('1422792047bd4a2cbdd4c21817d74e05',1799078400000,'kPrimaryClusterID','admin','',0.0,0.0,0.0,0.0,0.0,0.0,1.0,0.0);
INSERT INTO "usage" VALUES('1422792047bd4a2cbdd4c21817d74e05',1799078400000,'(idle)','','a',2.593,0.0,2.593,0.0,0.0,0.0,0.0,0.0);
INSERT INTO "usage" VALUES('1422792047bd4a2cbdd4c21817d74e05',1799078400000,'kPrimaryClusterID','admin','a',0.631,0.631,0.631,0.0,0.0,0.0,0.0,0.0);
INSERT INTO "usage" VALUES('1422792047bd4a2cbdd4c21817d74e05',1799078400000,'kPrimaryClusterID','','a',0.045,0.045,0.045,0.0,0.0,0.0,0.0,0.0);
INSERT INTO "usage" VALUES('6da610bef9a04ce7b335b3d027ff8b43',1799078400000,'(idle)','','a',18.812,0.0,37.624,0.0,0.0,0.0,0.0,0.0);
INSERT INTO "usage" VALUES('6da610bef9a04ce7b335b3d027ff8b43',1799078400000,'team','','a',1.79429999999999978399e+01,0.012,3.58859999999999956799e+01,0.0,0.0,0.0,0.0,0.0);
INSERT INTO "usage" VALUES('6da610bef9a04ce7b335b3d027ff8b43',1799078400000,'team','ann','a',1.03900000000000014566e+00,0.528,2.07800000000000029132e+00,0.0,0.0,0.0,1.0,0.0);
INSERT INTO "usage" VALUES('6da610bef9a04ce7b335b3d027ff8b43',1799078400000,'kPrimaryClusterID','admin','',0.0,0.0,0.0,0.0,0.0,0.0,2.0,0.001);
INSERT INTO "usage" VALUES('6da610bef9a04ce7b335b3d027ff8b43',1799078400000,'kPrimaryClusterID','admin','a',1.03900000000000014566e+00,1.03900000000000014566e+00,2.07800000000000029132e+00,0.0,0.0,0.0,0.0,0.0);
INSERT INTO "usage" VALUES('6da610bef9a04ce7b335b3d027ff8b43',1799078400000,'kPrimaryClusterID','','a',0.099,0.099,0.198,0.0,0.0,0.0,0.0,0.0);
CREATE TABLE user (
	name VARCHAR NOT NULL, 
	server_admin BOOLEAN NOT NULL, 
	removed BOOLEAN NOT NULL, 
	CONSTRAINT pk_user PRIMARY KEY (name)
);
INSERT INTO "user" VALUES('admin',1,0);
INSERT INTO "user" VALUES('ann',0,0);
INSERT INTO "user" VALUES('left',0,1);
CREATE TABLE virtual_cluster (
	cluster_uid VARCHAR NOT NULL, 
	id VARCHAR NOT NULL, 
	parent_id VARCHAR, 
	kind VARCHAR NOT NULL, 
	divisible BOOLEAN NOT NULL, 
	tag INTEGER NOT NULL, 
	revision BIGINT NOT NULL, 
	policy JSON NOT NULL, 
	CONSTRAINT pk_virtual_cluster PRIMARY KEY (cluster_uid, id), 
	CONSTRAINT fk_virtual_cluster_cluster_uid_parent_id FOREIGN KEY(cluster_uid, parent_id) REFERENCES virtual_cluster (cluster_uid, id) DEFERRABLE INITIALLY DEFERRED, 
	CONSTRAINT fk_virtual_cluster_cluster_uid FOREIGN KEY(cluster_uid) REFERENCES cluster (uid), 
	CONSTRAINT uq_virtual_cluster_cluster_uid_tag UNIQUE (cluster_uid, tag)
);
INSERT INTO "virtual_cluster" VALUES('6da610bef9a04ce7b335b3d027ff8b43','kPrimaryClusterID',NULL,'primary',1,0,1799078584254841132,'{}');
INSERT INTO "virtual_cluster" VALUES('6da610bef9a04ce7b335b3d027ff8b43','team','kPrimaryClusterID','logical',1,1,1799078596672854543,'{"min_replica_sets": {"a": 1}, "weight": 2.0, "users": ["ann"]}');
CREATE TABLE worker_group (
	cluster_uid VARCHAR NOT NULL, 
	name VARCHAR NOT NULL, 
	count INTEGER NOT NULL, 
	max_count INTEGER, 
	cpus FLOAT NOT NULL, 
	memory BIGINT, 
	resources JSON NOT NULL, 
	CONSTRAINT pk_worker_group PRIMARY KEY (cluster_uid, name), 
	CONSTRAINT fk_worker_group_cluster_uid FOREIGN KEY(cluster_uid) REFERENCES cluster (uid)
);
INSERT INTO "worker_group" VALUES('6da610bef9a04ce7b335b3d027ff8b43','a',2,NULL,2.0,NULL,'{}');
CREATE TABLE workspace (
	name VARCHAR NOT NULL, 
	settings JSON, 
	CONSTRAINT pk_workspace PRIMARY KEY (name)
);
INSERT INTO "workspace" VALUES('default','{"name": "default", "backend": "local", "cpu_image": null, "gpu_image": null, "max_clusters": null, "max_cpus": null, "max_gpus": null, "max_memory": null}');
INSERT INTO "workspace" VALUES('lab','{"name": "lab", "backend": "local", "cpu_image": "rayproject/ray:2.61.0", "gpu_image": null, "max_clusters": null, "max_cpus": 8.0, "max_gpus": null, "max_memory": null}');
CREATE INDEX ix_audit_log_workspace_id ON audit_log (workspace, id);
CREATE UNIQUE INDEX ix_cluster_workspace_name ON cluster (workspace, name) WHERE deleted_ms IS NULL;
CREATE INDEX ix_event_cluster_uid_virtual_cluster_id_id ON event (cluster_uid, virtual_cluster_id, id);
CREATE INDEX ix_event_job_uid ON event (job_uid);
CREATE INDEX ix_holding_cluster_uid_node_id_until_ms ON holding (cluster_uid, node_id, until_ms);
CREATE INDEX ix_job_cluster_uid_status_submitted_ns ON job (cluster_uid, status, submitted_ns);
CREATE INDEX ix_job_cluster_uid_submitted_ns ON job (cluster_uid, submitted_ns);
CREATE INDEX ix_job_cluster_uid_submitted_to_submitted_ns ON job (cluster_uid, submitted_to, submitted_ns);
CREATE INDEX ix_run_active ON run (active);
CREATE INDEX ix_run_workspace_created_ms ON run (workspace, created_ms);
CREATE INDEX ix_virtual_cluster_cluster_uid_parent_id ON virtual_cluster (cluster_uid, parent_id);
CREATE INDEX ix_attempt_ray_job_id ON attempt (ray_job_id);
CREATE INDEX ix_idempotency_key_job_uid ON idempotency_key (job_uid);
CREATE INDEX ix_node_cluster_uid_holder ON node (cluster_uid, holder);
COMMIT;
